"""KServe's client needs an older Python, pandas and psutil, so it gets an environment of its own.

`python -m tests.kserve_environment` makes it, once.
"""

from tests.peer_environment import PeerEnvironment

KSERVE = PeerEnvironment(">=3.11,<3.14", "kserve==0.21.0")

if __name__ == "__main__":
    KSERVE.make()
