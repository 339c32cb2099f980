"""`make lowest-test` is worth something only if it runs on the lower bounds themselves."""

from importlib import metadata

from packaging.requirements import Requirement
from packaging.version import Version


def test_every_dependency_has_a_lower_bound_and_is_installed_at_it():
    for requirement in map(Requirement, metadata.requires("penchant")):
        bounds = [Version(one.version) for one in requirement.specifier if one.operator == ">="]
        assert bounds == [Version(metadata.version(requirement.name))], requirement
