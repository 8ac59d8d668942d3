"""pyopencl as it was before the hooks, and every private name of it that launchopt relies on."""

import re
from typing import Any

import pyopencl as cl

core: Any = cl._cl
_Kernel: Any = cl.Kernel
_Program: Any = cl.Program

enqueue = core.enqueue_nd_range_kernel
set_arg = _Kernel.set_arg
set_bytes = _Kernel._set_arg_buf
set_many = _Kernel._set_arg_multi
set_many_bytes = _Kernel._set_arg_buf_multi
set_many_packed = _Kernel._set_arg_buf_pack_multi
copy, fill, read = core._enqueue_copy_buffer, core._enqueue_fill_buffer, core._enqueue_read_buffer
marker, UserEvent = core._enqueue_marker_with_wait_list, core.UserEvent
handle_of, queue_handle = core.MemoryObjectHolder.int_ptr.fget, core.CommandQueue.int_ptr.fget
finish = core.CommandQueue.finish
memory_info: Any = cl.MemoryObjectHolder.get_info
event_info: Any = cl.Event.get_info
_process_options = _Program._process_build_options
option_list = cl._split_options_if_necessary

# The methods of Kernel that change its arguments, by what their operands are.
SETTERS = {
    "one": ("set_arg", "_set_arg_buf", "_set_arg_null", "_set_arg_svm"),
    "any": "_set_arg_multi",
    "bytes": "_set_arg_buf_multi",
    "packed": "_set_arg_buf_pack_multi",
}
INVOKER = "enqueue_knl_"  # starts the names of the functions behind `Kernel.__call__`
# Whatever else puts a command on a queue.
COMMANDS = [n for n in dir(core) if re.match("_?enqueue_", n) and getattr(core, n) is not enqueue]


def wait_list_position(function: Any) -> int | None:
    """Read from the signature that starts a compiled function's docstring."""
    names = re.findall(r"[(,] ?(self|\w+(?=:))", function.__doc__.splitlines()[0])
    return names.index("wait_for") if "wait_for" in names else None


def full_options(context: cl.Context, options: Any) -> bytes:
    """What the driver is given: the user's, pyopencl's own, and PYOPENCL_BUILD_OPTIONS."""
    return bytes(_process_options(context, options)[0])


def context_of(program: cl.Program) -> cl.Context:
    context: cl.Context = vars(program).get("_context") or program.context
    return context


def driver_program(program: cl.Program) -> Any:
    return vars(program).get("_prg")


def adopt(program: cl.Program, built: Any) -> None:
    """Swap the driver's program behind `program`, with the warning that building it gives."""
    vars(program).update(_context=context_of(program), _prg=built)
    logs = [log for _, log in built._get_build_logs() if log and log.strip()] if built else []
    if logs:
        cl.compiler_output("Build succeeded, but resulted in non-empty logs:\n" + "\n".join(logs))


def source_of(owner: cl.Program | cl.Kernel) -> Any:
    """The object that a program was made from. `Kernel(program, name)` keeps a reference to it."""
    if isinstance(owner, cl.Program) or "_launchopt_source" in vars(owner):
        return vars(owner).get("_source", vars(owner).get("_launchopt_source"))
    try:
        return owner._source  # type: ignore[attr-defined]
    except TypeError:  # it was never set
        return None


def set_source(owner: cl.Program | cl.Kernel, source: Any) -> None:
    setattr(owner, "_source" if isinstance(owner, cl.Program) else "_launchopt_source", source)


def build_uncached(context: cl.Context, source: str | bytes, options: str) -> cl.Program:
    """Build with exactly these options, past pyopencl's cache."""
    program = core._Program(context, source)
    program._build(options=options.encode(errors="surrogateescape"), devices=None)
    return cl.Program(program)


def load_binary(context: cl.Context, device: cl.Device, binary: bytes, options: str) -> cl.Program:
    """Unlike `Program.build`, this warns of nothing that the driver has to say."""
    program = core._Program(context, [device], [binary])
    program._build(options=options.encode(), devices=[device])
    return cl.Program(program)
