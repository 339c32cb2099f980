"""`serve` and `learn`."""

import contextlib
import signal
import socket
from typing import Annotated, Any, Literal

import typer

from penchant.cli.options import DEFAULT_REGISTRY, RegistryOption, comma_list
from penchant.durations import parse_duration
from penchant.errors import Invalid, Unavailable
from penchant.settings import DEFAULT_REDIS_PREFIX, Settings

commands = typer.Typer()


def _setting(name: str, help_: str, **options: Any) -> Any:
    variable = f"PENCHANT_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", envvar=variable, help=help_, **options)


# Kubernetes sets PENCHANT_PORT to a URL beside a Service named penchant, so these two differ.
Host = Annotated[str, typer.Option(envvar="PENCHANT_HTTP_HOST", help="The address to listen on.")]
_PORT = typer.Option(envvar="PENCHANT_HTTP_PORT", min=0, max=65535, help="The port to listen on.")
Port = Annotated[int, _PORT]
RedisUrl = Annotated[
    str | None, _setting("redis-url", "Without it, the log is a SQLite file in the registry.")
]
RedisPrefix = Annotated[
    str, _setting("redis-prefix", "Starts every key. Give each registry on a Redis its own.")
]
MaxBacklog = Annotated[
    float, _setting("max-backlog-mb", "The size at which a stream takes no more.", min=0.001)
]
Retain = Annotated[str, _setting("retain", "How long learned entries stay in the log.")]
Archive = Annotated[
    str | None, _setting("archive", "Keep what is learned as Parquet, in a folder or on S3.")
]
LogFormat = Annotated[Literal["text", "json"], _setting("log-format", "Of the lines on stderr.")]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"], _setting("log-level", "The least that is logged.")
]

_NOTHING_TO_SERVE = """there is no model in %s yet. Each is served as soon as it is made:
  penchant create shop --categories food,film    an empty model that learns from clicks
  penchant train shop history.csv                a model fitted to a table
  penchant import shop weights.json              weights fitted elsewhere
Or run `penchant demo` to watch one learn."""


@commands.command()
def serve(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    workers: Annotated[int, _setting("workers", "Scoring processes.", min=1)] = 1,
    no_learner: Annotated[
        bool, _setting("no-learner", "Leave learning to `penchant learn`.")
    ] = False,
    registry: RegistryOption = DEFAULT_REGISTRY,
    redis_url: RedisUrl = None,
    redis_prefix: RedisPrefix = DEFAULT_REDIS_PREFIX,
    api_keys: Annotated[
        str, _setting("api-keys", "Bearer keys that score and send feedback.")
    ] = "",
    admin_keys: Annotated[str, _setting("admin-keys", "Bearer keys that may do everything.")] = "",
    no_auth: Annotated[bool, _setting("no-auth", "Listen beyond loopback without keys.")] = False,
    drain: Annotated[
        int, _setting("drain", "Seconds to go on answering after SIGTERM.", min=0)
    ] = 1,
    max_backlog_mb: MaxBacklog = 2048,
    retain: Retain = "1m",
    archive: Archive = None,
    log_format: LogFormat = "text",
    log_level: LogLevel = "info",
) -> None:
    """Serve every model in the registry, and learn from its feedback."""
    from penchant.api.access import is_loopback

    guarded = bool(comma_list(api_keys) or comma_list(admin_keys))
    if not (guarded or no_auth or is_loopback(host)):
        raise Invalid(
            f"without keys anybody who reaches {host} could change the model. "
            "Set PENCHANT_API_KEYS and PENCHANT_ADMIN_KEYS, or pass --no-auth"
        )
    settings = Settings(
        registry=registry,
        redis_url=redis_url,
        redis_prefix=redis_prefix,
        api_keys=tuple(comma_list(api_keys)),
        admin_keys=tuple(comma_list(admin_keys)),
        any_host=guarded or no_auth,
        max_backlog_mb=max_backlog_mb,
        retain_seconds=parse_duration(retain),
        archive=archive,
        log_format=log_format,
        log_level=log_level,
    )
    prepare(settings)
    listener = listen(host, port)
    run_scorer(settings, listener, workers, drain, learner=not no_learner)


@commands.command()
def learn(
    host: Host = "127.0.0.1",
    port: Annotated[int | None, _PORT] = None,
    registry: RegistryOption = DEFAULT_REGISTRY,
    redis_url: RedisUrl = None,
    redis_prefix: RedisPrefix = DEFAULT_REDIS_PREFIX,
    max_backlog_mb: MaxBacklog = 2048,
    retain: Retain = "1m",
    archive: Archive = None,
    log_format: LogFormat = "text",
    log_level: LogLevel = "info",
) -> None:
    """Learn without serving. Of several learners one leads; a port gives probes and metrics."""
    from penchant.online.learners import learn_until_signalled, learners

    settings = Settings(
        registry=registry,
        redis_url=redis_url,
        redis_prefix=redis_prefix,
        max_backlog_mb=max_backlog_mb,
        retain_seconds=parse_duration(retain),
        archive=archive,
        log_format=log_format,
        log_level=log_level,
    )
    prepare(settings)
    crew = learners(settings)
    with contextlib.ExitStack() as stack:
        if port is not None:
            from penchant.api.learner_probes import serving_probes

            stack.enter_context(serving_probes(crew, listen(host, port)))
        learn_until_signalled(crew)


def prepare(settings: Settings) -> None:
    """Set up logging, and refuse an unfit log or archive. One that is down is waited for."""
    from penchant.log import open_backend
    from penchant.logs import configure_logs, logger
    from penchant.registry.store import Store

    configure_logs(settings)
    if settings.archive:
        Store(settings.archive)
    try:
        for warning in open_backend(settings).check():
            logger.warning("%s", warning)
    except Unavailable as error:
        logger.warning("%s; starting all the same", error)


def listen(host: str, port: int) -> socket.socket:
    """Bound now, so that a taken port fails at once. The server starts to listen on it."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise Invalid(f"cannot listen on {host}:{port}: {error}") from None
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def run_scorer(
    settings: Settings, listener: socket.socket, workers: int, drain: int, learner: bool
) -> None:
    from penchant.logs import logger
    from penchant.online.supervisor import supervised_learner

    # uvicorn raises the signal again once it has stopped, and the learner has yet to be stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    learning = supervised_learner(settings) if learner else contextlib.nullcontext()
    with contextlib.suppress(KeyboardInterrupt), learning:
        from penchant.api.server import serve
        from penchant.registry.registry import Registry

        with contextlib.suppress(Unavailable):
            if not Registry(settings.registry).names():
                logger.warning(_NOTHING_TO_SERVE, settings.registry)
        logger.info("starting at %s; a first start compiles for some seconds", url_of(listener))
        serve(settings, listener, workers, drain)
