"""There are too many kernel variants to compile them all. These choose a few that have every trait among them."""

from gpuconv.backends.cuda.chroma_downsampling import join_yuv420_passes
from gpuconv.planning.passes import Role
from gpuconv.planning.plan import build_plan
from gpuconv.verification.cases import cases
from tests.support import spec_for


def traits(structure):
    """What chooses a branch of the kernels' source."""
    sampler, *_ = structure
    found = {("steps", kind, count == 4) for kind, count in structure.steps}
    found |= {("upsampling", one) for one in structure.across} | {("taps", taps) for taps in structure.warp_taps}
    for role, layout in zip(Role, structure.layouts, strict=True):
        if layout.channels:
            found |= {(sampler, role, structure.interleaved), (role, layout.type, layout.shift > 0)}
        if layout.channels and role in (Role.SOURCE, Role.RESULT):
            found |= {(sampler, role, layout.type), *((role, slot.step) for slot in layout.channels)}
    return found


def covering(candidates):
    """From each candidate's traits."""
    chosen, missing = [], set().union(*candidates.values())
    while missing:
        chosen.append(max(candidates, key=lambda one: len(candidates[one] & missing)))
        missing -= candidates[chosen[-1]]
    return chosen


def plan_of(case):
    options = dict(case)
    return build_plan(spec_for(options.pop("in_size"), **options))


def covering_cases():
    """Of the self-test's."""
    every = cases()
    found = [
        set().union(*(traits(one.structure) for one in join_yuv420_passes(plan_of(case).passes))) for case in every
    ]
    return [every[number] for number in covering(dict(enumerate(found)))]
