"""Records which installed package each of a run's plug-ins came from, so that a reader can install it."""

from dataclasses import replace

from ..components.registry import registered
from ..components.specs import object_label
from ..errors import FewpixError
from .manifest import Manifest, has_code


def with_packages(manifest: Manifest) -> Manifest:
    """The manifest, with the package and the version behind each plug-in that does not come with fewpix."""
    parts = [(role, part) for _, role, part in manifest.components()] + list(manifest.shared.items())
    names = [(role.replace("init", "initializer"), part.get("name")) for role, part in parts if isinstance(part, dict)]
    for policy in manifest.policies:
        scheme, _, name = (policy.ref or "").partition(":")
        names.append((scheme, name.lower()) if scheme == "bundled" else ("source", scheme))
    plug_ins, versions = {}, dict(manifest.versions)
    for role, used in names:
        entry = registered(_group(role)).get(str(used))
        if entry and entry.dist and entry.dist.name != "fewpix":
            plug_ins[f"{role} {used}"] = entry.dist.name
            versions[entry.dist.name] = entry.dist.version
    return replace(manifest, plug_ins=plug_ins, versions=versions)


def check_installed(manifest: Manifest) -> None:
    """Refuse a stored run that uses a plug-in that is missing here, and say what to install."""
    for plug_in, package in manifest.plug_ins.items():
        role, _, name = plug_in.partition(" ")
        if name not in registered(_group(role)):
            raise FewpixError(
                f"The run's {plug_in} comes from a package that is not installed here. "
                f"Install {package}=={manifest.versions.get(package)}, as the run had it."
            )


def needed_code(manifest: Manifest) -> list[str]:
    """What it takes to repeat a run besides fewpix: the packages of its plug-ins, and the user's own code."""
    needed = [f"{package}=={manifest.versions.get(package)}" for package in manifest.plug_ins.values()]
    packaged = {plug_in.partition(" ")[2] for plug_in in manifest.plug_ins}
    named: list[tuple[object, object]] = [(key[role], part) for key, role, part in manifest.components()]
    named += [(manifest.settings.get(setting), part) for setting, part in manifest.shared.items()]
    for given, part in named:
        if has_code(part) and not (isinstance(part, dict) and part.get("name") in packaged):
            needed += [str(object_label(item) or item) for item in (given if isinstance(given, list) else [given])]
    needed += [policy.preprocessing.code or policy.ref or policy.name for policy in manifest.policies if policy.code]
    return list(dict.fromkeys(needed))


def _group(role: str) -> str:
    """The group of entry points in which plug-ins of this role are registered."""
    return role if role == "bundled" else f"{role}s"
