"""Reading config files and overrides, with errors that say what to change."""

import difflib
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import yaml
from detectron2.config import CfgNode, get_cfg

from .config import add_spdl_config
from .errors import SpdlError
from .utils.files import read_text


class _PlainFiles(CfgNode):
    @classmethod
    def _open_cfg(cls, filename: str) -> io.StringIO:
        return io.StringIO(read_text(Path(filename)))


def flatten(node: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def default_config() -> CfgNode:
    from . import registration  # noqa: F401  (A config names what this registers.)

    cfg = get_cfg()
    add_spdl_config(cfg)
    cfg.MODEL.DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
    return cfg


def find_config(name_or_file: str) -> Path:
    """A file, or one of the shipped configs by its name, such as "ablations/sp"."""
    here = Path(__file__).parent
    # A wheel has the configs inside the package; a checkout has them beside it.
    shipped = here / "configs" if (here / "configs").is_dir() else here.parent / "configs"
    for path in (Path(name_or_file), shipped / name_or_file, shipped / f"{name_or_file}.yaml"):
        if path.is_file():
            return path
    names = ", ".join(sorted(path.stem for path in shipped.glob("[!B]*.yaml")))
    raise SpdlError(f"There is no config '{name_or_file}'. Give a file, or one of: {names}.")


def _check_keys(cfg: CfgNode, keys: Sequence[str], source: object) -> None:
    known = dict(flatten(cfg))
    for key in keys:
        if key not in known:
            close = difflib.get_close_matches(key.upper(), known, 1)
            hint = f"Did you mean {close[0]}?" if close else "docs/configuration.md lists the keys."
            raise SpdlError(f"Unknown config key {key} in {source}. {hint}")


def _assign(cfg: CfgNode, key: str, value: Any, source: object) -> None:
    *parents, last = key.split(".")
    node = cfg
    for parent in parents:
        node = node[parent]
    try:
        decoded = CfgNode._decode_cfg_value(value)
        if isinstance(node[last], str) and isinstance(value, str):
            decoded = decoded if isinstance(decoded, str) else value  # A folder may be called 2024.
        elif isinstance(node[last], float) and type(decoded) is int:
            decoded = float(decoded)
        elif isinstance(node[last], bool) and value in ("true", "false"):
            decoded = value == "true"
        cfg.merge_from_list([key, repr(decoded)])
    except (ValueError, AssertionError) as error:
        raise SpdlError(
            f"{key} in {source} is {value!r}; it needs a value like {node[last]!r}."
        ) from error


def read_config_values(path: Path) -> dict[str, Any]:
    try:
        return dict(flatten(_PlainFiles.load_yaml_with_base(str(path), allow_unsafe=False)))
    except (
        yaml.YAMLError,
        OSError,
        TypeError,
        AttributeError,
        AssertionError,
        ValueError,
    ) as error:
        raise SpdlError(f"Cannot read the config {path}: {error}") from error


def load_config(name_or_file: str, overrides: Sequence[Any] = ()) -> CfgNode:
    cfg, path = default_config(), find_config(name_or_file)
    if len(overrides) % 2:
        raise SpdlError(
            f"Settings come in pairs, KEY VALUE, after all flags; got {list(overrides)}."
        )
    given = dict(zip(overrides[::2], overrides[1::2], strict=True))
    for source, values in ((path, read_config_values(path)), ("the command", given)):
        _check_keys(cfg, list(values), source)
        for key, value in values.items():
            _assign(cfg, key, value, source)
    return cfg


def load_stored_config(path: Path) -> CfgNode:
    """A run's config over today's defaults, without the keys of another Detectron2's."""
    cfg = default_config()
    known = dict(flatten(cfg))
    for key, value in read_config_values(path).items():
        if key in known and key != "MODEL.DEVICE":
            _assign(cfg, key, value, path)
    return cfg
