"""`[keys]` in `policy.toml`: where an openpi client's observation holds each input."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from ..errors import InputError


class Keys(BaseModel):
    """Each key is described in docs/serving.md."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    cameras: dict[str, str] = {}
    state: str | list[str] = "observation/state"
    tactile: str | list[str] = "observation/tactile"
    torque: str | list[str] = "observation/state/joint_torque"
    convention: Literal["aloha"] | None = None

    def for_runtime(self, cameras: list[str], masked: list[str]) -> dict[str, object]:
        if unknown := set(self.cameras) - set(cameras):
            raise InputError(f"`keys.cameras` names {sorted(unknown)}, but `cameras` does not")
        seen = [name for name in cameras if name not in masked]
        return {
            "cameras": [self.cameras.get(name, f"observation/image/{name}") for name in seen],
            "state": _listed(self.state),
            "tactile": _listed(self.tactile),
            "torque": _listed(self.torque),
            "convention": self.convention,
        }


def _listed(keys: str | list[str]) -> list[str]:
    return [keys] if isinstance(keys, str) else keys
