"""The reporter's stack: the stated facts, with their gaps filled from the catalogue of builds."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import structs

from gpumatrix.knowledge import drivers
from gpumatrix.knowledge.builds import all_builds
from gpumatrix.knowledge.findings import Finding
from gpumatrix.knowledge.gpus import find_gpu
from gpumatrix.knowledge.rules import predict
from gpumatrix.model.builds import Build
from gpumatrix.model.hosts import Gpu
from gpumatrix.model.versions import is_within, numbers
from gpumatrix.reports.facts import Fact


def minor(version: str) -> str:
    return ".".join(map(str, numbers(version)[:2]))


class Stack:
    def __init__(self, facts: Mapping[str, Sequence[Fact]]) -> None:
        self._facts = facts
        self.torch, self.cuda = self.value("torch"), minor(self.value("cuda"))
        self.cuda_is_torchs = bool(self.cuda) and not facts["cuda"][0].loose
        branch = (drivers.full_driver(self.value("driver_cuda")) or "").partition(".")[0]
        self.driver = self.value("driver") or branch

    def values(self, name: str) -> list[str]:
        return [fact.value for fact in self._facts.get(name, ()) if fact.standing == "own"]

    def working(self, name: str) -> list[str]:
        """The values of a set-up that is said to work."""
        return [fact.value for fact in self._facts.get(name, ()) if fact.standing == "works"]

    def value(self, name: str) -> str:
        return next(iter(self.values(name)), "")

    @cached_property
    def gpus(self) -> list[Gpu]:
        """One of each capability: a machine can hold several, and a report can speak of several."""
        stated = [Gpu(self.value("gpu"), self.value("capability"))] if self.value("capability") else []
        named = filter(None, map(find_gpu, dict.fromkeys(self.values("gpu"))))
        return stated or list({gpu.capability: gpu for gpu in named}.values())

    @cached_property
    def published(self) -> list[Build]:
        """Every published build of the stated release; none for a nightly or a source build."""
        if not self.torch or self.value("build") or re.search(r"\d(a|b|rc)\d|dev|\+git", self.torch):
            return []
        return [build for build in all_builds() if build.cuda and is_within(build.version, self.torch)]

    @cached_property
    def likely(self) -> list[Build]:
        """The builds that fit all that is stated; failing those, others for the same CUDA."""
        if self.value("build"):
            return []
        fitting = [build for build in self.published if is_within(build.cuda or "", self.cuda)]
        if fitting or (self.published and not self.cuda_is_torchs):
            return fitting or self.published
        before_the_catalogue = self.torch.startswith("0.") and not self.cuda_is_torchs
        return _for_cuda(min(self.cuda or "9.2", "9.2", key=numbers) if before_the_catalogue else self.cuda)

    @property
    def own(self) -> list[Build]:
        """The likely builds, unless they only stand in for one that is not catalogued."""
        return [build for build in self.likely if build in self.published]

    @property
    def possible(self) -> list[Build]:
        """The builds that it can be, if the stated CUDA is only the system's."""
        return self.own if self.cuda_is_torchs else self.published

    def versions(self) -> dict[str, str]:
        """The best guess at each version that a known bug can depend on."""
        build = max(self.own, key=lambda build: build.default, default=None)
        cuda = (build and build.cuda) or self.cuda or ("" if self.torch else self.value("toolkit"))
        capability = self.gpus[0].capability if self.gpus else ""
        return {"torch": self.torch, "cuda": cuda, "driver": self.driver, "capability": capability}

    def findings(self, build: Build, gpus: Sequence[Gpu]) -> tuple[Finding, ...]:
        numpy = self.value("numpy") if build in self.published else None
        return predict(build, gpus, self.driver, numpy=numpy).findings

    def inferred(self) -> dict[str, str]:
        """What the catalogue adds, where all the builds that fit agree."""
        options = {
            "cuda": {build.cuda or "" for build in self.own},
            "cudnn": {build.cudnn or "" for build in self.own},
            "capability": {gpu.capability for gpu in self.gpus},
            "driver": {self.driver},
        }
        agreed = {name: min(values) for name, values in options.items() if len(values) == 1}
        return {name: value for name, value in agreed.items() if minor(value) != minor(self.value(name))}

    def doubts(self) -> Iterator[str]:
        """Stated versions that can't be the ones that loaded."""
        for name, mentions in self._facts.items():
            if mentions[0].standing == "mistyped":
                yield f"No {name} {mentions[0].value} is known. It is probably mistyped, and was not weighed."
        cudas = dict.fromkeys(build.cuda or "" for build in self.own)
        if cudas and not any(is_within(cuda, self.cuda) for cuda in cudas):
            yield (
                f"torch {self.torch} was published for CUDA {', '.join(cudas)}. Short of a source "
                f"build, CUDA {self.cuda} is the system's or the driver's, not the one torch runs on."
            )
        stated = self.value("cudnn") or self.value("system_cudnn")
        cudnns = dict.fromkeys(build.cudnn or "" for build in self.own)
        is_linked_in = {build.cudnn_linkage for build in self.own} == {"static"}
        if is_linked_in and not any(is_within(cudnn, minor(stated)) for cudnn in cudnns):
            yield (
                f"The wheel of torch {self.torch} has cuDNN {' or '.join(cudnns)} linked in, so "
                f"{stated} is probably a system copy that never loads."
            )

    def is_sound(self, build: Build) -> bool:
        """Whether the rules find no fault in it for the reporter's GPUs and driver."""
        return predict(build, self.gpus, self.driver).verdict != "no-go"

    def working_build(self) -> Build | None:
        """The nearest sound build, newer if there is one; None if too little is known to choose."""
        if not self.gpus or not (self.torch or self.driver):
            return None
        sound = list(filter(self.is_sound, all_builds()))
        newer = [build for build in sound if self.torch and numbers(build.version) >= numbers(self.torch)]
        return next(iter(newer or sound[::-1]), None)


def _for_cuda(cuda: str) -> list[Build]:
    """Stand-ins for an unknown build: a CUDA release limits what any build for it can do."""
    builds = [build for build in all_builds() if build.cuda] if cuda else []
    same = [build for build in builds if is_within(build.cuda or "", cuda)]
    if same or not builds:
        return same
    older = [build for build in builds if numbers(build.cuda or "") < numbers(cuda)] or builds[:1]
    nearest = max(older, key=lambda build: numbers(build.cuda or ""))
    return [structs.replace(nearest, cuda=cuda if "." in cuda else f"{cuda}.0")]
