"""A program written against the first release keeps working: everything that it could name is still there."""

import pytest

import fewpix
from tests.release.observe import arguments, flags, members, pinned, public


@pytest.mark.parametrize(("name", "released"), pinned("names").items())
def test_names_and_their_members(name, released):
    assert set(released) <= set(members(public(name)))
    assert "." in name or name in fewpix.__all__


def test_arguments_keep_their_names_places_and_defaults():
    for name, released in pinned("arguments").items():
        now = arguments(public(name))
        assert [argument for argument in released if argument not in now] == [], name
        positional = [argument for argument in released if argument[1].startswith("POSITIONAL")]
        assert now[: len(positional)] == positional, name
        added = [argument for argument in now if argument not in released and not argument[1].startswith("VAR")]
        assert all(default is not None for _, _, default in added), name


@pytest.mark.parametrize(("command", "released"), pinned("flags").items())
def test_flags(command, released):
    assert set(released) <= set(flags(command))


@pytest.mark.parametrize(("kind", "released"), pinned("plug-ins").items())
def test_plug_in_names(kind, released):
    assert set(released) <= set(fewpix.available()[kind])
