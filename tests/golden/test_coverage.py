"""The cases reach every sampler and every per-pixel step. Only this test looks at gpuconv's internal modules."""

from gpuconv.backends.cpu import CpuBackend
from gpuconv.backends.cuda.chroma_downsampling import join_yuv420_passes
from gpuconv.planning.passes import Sampler, StepKind
from tests.golden.cases import CASES
from tests.golden.digests import digest_of


def test_the_cases_reach_every_sampler_and_step(monkeypatch):
    passes, make_program = [], CpuBackend.program

    def record_passes(backend, plan):
        passes.extend(
            join_yuv420_passes(plan.passes)
        )  # The sampler for RGB to 4:2:0 appears only once CUDA has joined two passes.
        return make_program(backend, plan)

    monkeypatch.setattr(CpuBackend, "program", record_passes)
    for case in CASES.values():
        digest_of(case, "cpu")
    assert {each.sampling.sampler for each in passes} == set(Sampler)
    assert {step.kind for each in passes for step in each.steps} == set(StepKind)
    assert any(each.sampling.transposes_source for each in passes), "No case filters horizontally first."
    assert any(each.sampling.resamplings for each in passes), "No case adds its margin in a separate pass."
