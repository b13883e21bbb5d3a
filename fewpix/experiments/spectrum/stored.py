"""The plan of `spectrum --source`. A few-pixel run's records suffice: no policy is loaded."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...errors import FewpixError
from ...runs.driver import Stage
from ...runs.folder import RunFolder
from ...runs.manifest import Manifest
from ...runs.workers import Job, Task
from ..results import Results
from .settings import Spectrum
from .units import analyse_searches


class StoredPlan:
    """One unit for each few-pixel unit of the source."""

    def __init__(self, settings: Spectrum) -> None:
        self.settings, self.source = settings, Results(str(settings.source))
        source = self.source.folder.manifest
        self.chosen = [c for c, key in enumerate(self.source.contestants) if key.get("access") == "black-box"]
        if source.command == settings.command or not self.chosen:
            raise FewpixError(f"{self.source.path} holds no few-pixel searches to analyse.")
        if self.source.finished and len(self.source.clean) < len(self.source.labels) * source.episodes:
            raise FewpixError(f"{self.source.path} still lacks clean games. Finish it first, with `fewpix resume`.")
        inherited = {"source": str(self.source.path.absolute()), "episodes": source.episodes, "policies": []}
        manifest = Manifest.now(
            settings.command,
            settings.described() | inherited | {"states": max(Spectrum.states, source.episodes)},
            {"bound": settings.bound, "source": source.shared},
            [replace(policy, frames_from=None) for policy in source.policies],
            [(source.contestants[c], source.makeups[c].parts if source.makeups else {}) for c in self.chosen],
        )
        self.manifest = replace(manifest, clean_games=False)

    def changed_policies(self, folder: RunFolder) -> list[int]:
        return []

    def stages(self, folder: RunFolder) -> Iterator[Stage]:
        jobs = []
        for place in self.source.finished:
            if place.contestant in self.chosen:
                file, shape = self.source.file(place), self.source.policies[place.policy].input_shape
                name = folder.unit_name(place._replace(contestant=self.chosen.index(place.contestant)), 0)
                jobs.append(Job(name, file.name, partial(self._task, file, shape)))
        yield Stage("Taking the spectra", jobs)

    def _task(self, file: Path, shape: Sequence[int]) -> Task:
        return partial(analyse_searches, file.read_bytes(), shape, self.settings.bound)
