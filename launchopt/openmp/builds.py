"""Programs and kernels, from the cache or else from a compiler process."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from .. import devices, storage
from ..cache.keys import digest
from ..codec import decode, encode
from . import toolchain
from .plan import CompileError, Form, Kernel, Loop, Plan, Sources

_KERNELS_PER_PROCESS = 8


@dataclass(frozen=True)
class Build:
    digest: str
    plan: Plan
    library: bytes


def _ask(request: dict[str, Any]) -> Any:
    """LLVM stays out of this process, where a driver may bring its own."""
    command = [sys.executable, "-P", "-m", f"{__package__}.compiler"]
    variables = {k: v for k, v in os.environ.items() if k not in ("LAUNCHOPT", "LAUNCHOPT_REPORT")}
    done = subprocess.run(
        command, input=json.dumps(request).encode(), stdout=subprocess.PIPE, env=variables
    )
    if done.returncode:
        raise CompileError(f"the compiler stopped with status {done.returncode}")
    return json.loads(done.stdout)


def build(sources: Sources) -> Build:
    # The preprocessed text covers every header. Static libraries are not tracked, so not cached.
    with ThreadPoolExecutor() as pool:
        texts = list(
            pool.map(lambda file: toolchain.preprocess(file, sources.options), sources.files)
        )
    folders = [os.path.abspath(word[2:]) for word in sources.libraries if word.startswith("-L")]
    name = digest(repr((sources, folders)), toolchain.runtime(), *texts)
    key, store = storage.key("openmp", devices.host(), name), storage.store()
    plan, library = store.get(key), store.get_bytes(f"{key}/library")
    if plan is None or library is None or folders:
        answer = _ask({"sources": encode(sources)})
        if "error" in answer:
            raise CompileError(answer["error"])
        plan, library = answer["plan"], bytes.fromhex(answer["library"])
        store.put_bytes(f"{key}/library", library)
        store.put(key, plan)
    return Build(name, decode(Plan, plan), library)


def plain_form(loop: Loop, gpu: bool) -> Form:
    """That of a loop whose pointers all lie in different objects."""
    assert loop.body
    aliases = tuple((index, index) for index in range(len(loop.body.memory)))
    return Form(gpu, aliases, gpu and not loop.body.results)


def kernels(wanted: Sequence[tuple[Loop, Form]]) -> list[Kernel | str]:
    """Each kernel, or the reason why there is none."""
    keys = [storage.key("openmp-kernel", devices.host(), repr(each)) for each in wanted]
    answers = {key: storage.store().get(key) for key in keys}
    missing = [(key, each) for key, each in zip(keys, wanted, strict=True) if answers[key] is None]
    processes = min(os.cpu_count() or 1, -(-len(missing) // _KERNELS_PER_PROCESS))

    def compile_share(start: int) -> None:
        share = missing[start::processes]
        try:
            found = _ask({"kernels": [encode(each) for _, each in share]})
        except CompileError as error:
            answers.update((key, {"reason": str(error)}) for key, _ in share)
            return
        for (key, _), answer in zip(share, found, strict=True):
            answers[key] = answer
            storage.store().put(key, answer)

    with ThreadPoolExecutor(processes or 1) as pool:
        list(pool.map(compile_share, range(processes)))
    found = (answers[key] or {} for key in keys)
    return [
        decode(Kernel, each["kernel"]) if "kernel" in each else each["reason"] for each in found
    ]
