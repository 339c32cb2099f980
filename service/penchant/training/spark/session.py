"""Starting Spark, and saying plainly what went wrong with it."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from penchant.errors import Invalid, Unavailable

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_EVERYWHERE = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "FATAL",
    "spark.executorEnv.POLARS_MAX_THREADS": "1",  # Spark runs a Python process for each core.
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",
    "spark.sql.session.timeZone": "UTC",
}
_ON_THIS_MACHINE = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1",
}
_MASTER = r"local(\[(\d+|\*)(, *\d+)?\])?|local-cluster\[.+\]|yarn|(spark|k8s)://.+"


@contextlib.contextmanager
def spark_session(master: str) -> Iterator[SparkSession]:
    """The session that this process has already, or else a new one, which ends afterwards."""
    if not re.fullmatch(_MASTER, master):
        raise Invalid(
            f"--spark takes a master such as 'local[*]', spark://HOST:7077 or yarn; not {master!r}"
        )
    try:
        from py4j.protocol import Py4JError
        from pyspark.errors import PySparkException
        from pyspark.sql import SparkSession
    except ImportError:
        raise Unavailable("--spark needs PySpark: pip install 'penchant[spark]'") from None
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise Unavailable("--spark needs Java 17 or later, on PATH or in JAVA_HOME")
    try:
        if session := SparkSession.getActiveSession():
            yield session
        else:
            with _start(master) as session:
                yield session
    except (Py4JError, PySparkException) as error:
        raise Unavailable(f"Spark failed: {_cause(str(error))}") from None


def _start(master: str) -> SparkSession:
    from pyspark import SparkConf, SparkContext
    from pyspark.find_spark_home import _find_spark_home
    from pyspark.sql import SparkSession

    settings = _EVERYWHERE
    if master.startswith("local"):
        settings = settings | _ON_THIS_MACHINE
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        # The workers of a local cluster look these up.
        os.environ.setdefault("SPARK_HOME", _find_spark_home())
        os.environ.setdefault("SPARK_SCALA_VERSION", "2.13")
    if "PYSPARK_GATEWAY_PORT" in os.environ:  # Under spark-submit, whose settings come first.
        SparkContext._ensure_initialized()
    conf = SparkConf().setMaster(master)
    for name, value in (settings | {"spark.app.name": "penchant"}).items():
        conf.setIfMissing(name, value)
    return SparkSession.builder.config(conf=conf).getOrCreate()


def _cause(trace: str) -> str:
    """The line of a Java or Python trace that says the most."""
    lines = [
        line for line in trace.splitlines() if re.match(r"(: )?[\w.]+(Error|Exception)\b", line)
    ]
    return (lines[-1] if lines else trace.partition("\n")[0]).removeprefix(": ")[:500]
