"""The flags of a client that talks to an encrypted socket."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Parameter

if TYPE_CHECKING:
    from streameval.client.connection import CurveKeys


@Parameter(name="*", group="Keys, for a sidecar with --curve-key")
@dataclass(frozen=True, kw_only=True)
class KeyOptions:
    server_key: Path | None = None
    "The sidecar's public key file."
    key: Path | None = None
    "Your own secret key file."

    def load(self) -> "CurveKeys | None":
        from streameval.client.connection import load_keys

        return load_keys(self.server_key, self.key)


NO_KEYS = KeyOptions()
