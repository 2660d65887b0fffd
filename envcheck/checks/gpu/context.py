"""Making a context, and what CUDA's errors on a GPU mean."""

from envcheck.checks.driver.faults import CUDA_MPS_ERRORS, STOPPED
from envcheck.checks.registry import check
from envcheck.checks.verdicts import fail, ok, skip, warn
from envcheck.knowledge.build_errors import LOAD_ERRORS, cause_of
from envcheck.knowledge.gpus import EXCLUSIVE_PROCESS
from envcheck.model.facts.driver import Context, Gpu
from envcheck.model.findings import Finding
from envcheck.model.record import Missing

OUT_OF_MEMORY, UNAVAILABLE, INVALID_DEVICE, NOT_SUPPORTED = 2, 46, 101, 801
SIGKILL = 9
CUDA_CAUSES = {
    34: "stub-libcuda",
    35: "driver-too-old",
    36: "driver-too-old",
    UNAVAILABLE: "gpu-busy-exclusive",
    100: "no-device-visible",
    209: "no-kernel-image",
    214: "gpu-ecc-error",
    222: "ptx-too-new",
    802: "fabric-manager-down",
    803: "driver-library-mismatch",
    804: "forward-compat-unsupported",
}


def cuda_failure(gpu: Gpu, action: str, error: Missing) -> Finding:
    """The finding for an error from CUDA. `action` reads like "make a context"."""
    summary = f"could not {action}"
    if error.code == -SIGKILL:
        return fail(
            "host-out-of-memory", f"{summary}: it was killed, as for lack of memory", str(error)
        )
    if error.why in STOPPED:
        cause, verb = STOPPED[error.why]
        return fail(cause, f"{summary}: the driver {verb}", str(error))
    if error.why != "error" or error.code == NOT_SUPPORTED:
        reason = "the driver does not support it" if error.code == NOT_SUPPORTED else error
        return skip(f"{summary}: {reason}", str(error))
    if error.code == OUT_OF_MEMORY:
        return warn("gpu-out-of-memory", f"{summary}: too little memory is free", str(error))
    # Drivers before 515 refuse with "invalid device".
    if error.code in (UNAVAILABLE, INVALID_DEVICE) and gpu.compute_mode == EXCLUSIVE_PROCESS:
        return warn("gpu-busy-exclusive", f"{summary}: it is exclusive and taken", str(error))
    if error.code in CUDA_MPS_ERRORS:
        return fail("cuda-init-failed", f"{summary}: CUDA cannot reach the MPS server", str(error))
    if error.code is None and (loading := cause_of([error.detail], LOAD_ERRORS)):
        return fail(loading, summary, str(error))
    return fail(CUDA_CAUSES.get(error.code or 0, "cuda-init-failed"), summary, str(error))


@check(
    "gpu.context",
    after=("gpu.present", "gpu.compute-mode", "gpu.memory", "gpu.ecc", "gpu.recovery"),
    side="run",
    blocks_on=("gpu-out-of-memory", "gpu-busy-exclusive"),
)
def context(gpu: Gpu, contexts: list[Context]) -> Finding:
    """A CUDA context can be made. Not tried on a GPU that others are computing on."""
    attempt = next((context for context in contexts if context.gpu == gpu.label), None)
    if attempt is None:
        return skip("not tried: others are computing on it" if gpu.busy else "not tried")
    if attempt.error:
        return cuda_failure(gpu, "make a CUDA context", attempt.error)
    return ok("made a CUDA context")
