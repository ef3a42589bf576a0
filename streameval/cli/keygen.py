"""streameval keygen"""

from pathlib import Path


def run(name: Path, /) -> None:
    """Make a CURVE key pair: NAME.key, to hand out, and NAME.key_secret, to keep.

    Make one pair for the sidecar and one for each client. The sidecar takes its own secret with
    --curve-key, and a folder of its clients' public keys with --curve-clients.

    Args:
        name: The path of the two files, less their endings.
    """
    from streameval.live.wire.curve import write_keys

    print(*write_keys(name), sep="\n")
