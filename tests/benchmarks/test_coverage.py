"""Every route and command has a row in `make bench`."""

import typer

from benchmarks import commands, files, latency, startup
from benchmarks.standard import SIZES
from penchant.cli import build

pytest_plugins = ["tests.known_service"]


def test_every_route_is_timed(known, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHMARKS_QUICK", "1")
    paths = known.http.get("/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    timed = latency.milliseconds(tmp_path, SIZES["10 thousand weights"])
    assert len(routes) > 20
    assert routes - {route.partition("?")[0] for route in timed} == set()


def test_every_command_is_timed():
    timed = {line.split()[0] for line in commands.LINES} | {*files.JOBS, *startup.READY}
    assert set(typer.main.get_command(build()).commands) - timed == set()
