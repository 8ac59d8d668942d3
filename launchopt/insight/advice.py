"""What a user could change, for the reasons that leave a kernel as stock."""

import re

_ADVICE = {
    "not run long enough|cache has no variant": "run it once under `launchopt warm`",
    "did not see what it was built from": "build it from source, after launchopt is imported",
    "holds its handle": "do not read the kernel's `int_ptr`",
    "printf": "take `printf` out, or put it behind a macro",
    "gives no local size": "pass a local size",
    "too short to gain": "do more work in each launch",
    "LAUNCHOPT_FP|this driver('s| fuses)": "set LAUNCHOPT_FP=relaxed, if close results will do",
    "differ from one run": "look for a race, or a read of memory that was never written",
    "outside one of its buffers": "check its indices against the buffers' sizes",
    "pass data to each other|buffers that overlap": "write the results to a buffer of their own",
    "result of an atomic|volatile": "move the part that needs an order to a kernel of its own",
    "shared virtual memory": "pass buffers in place of SVM pointers",
    "pointers? from data": "store indices in buffers, in place of pointers",
    "program-scope": "pass the variable in a buffer",
    "headers exist|named by a macro": "name each header in a plain `#include`",
    "before OpenCL C 1.2": "drop `-cl-std=CL1.1`",
    "clang (is missing|does not start|crashed)": "run `launchopt doctor`",
    "nothing was clearly faster": "`launchopt tune` searches longer",
}


def advice_for(reason: str) -> str | None:
    return next((text for pattern, text in _ADVICE.items() if re.search(pattern, reason)), None)
