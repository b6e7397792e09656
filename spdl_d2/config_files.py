"""Reading config files and overrides, with errors that say what to change."""

import difflib
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import yaml
from detectron2.config import CfgNode, get_cfg

from .config import add_spdl_config
from .errors import SpdlError
from .utils.files import read_text

Settings = Mapping[str, Any] | Sequence[Any]  # A dict, or KEY, VALUE, KEY, VALUE, ...

# The keys that tell the shipped configs' methods apart.
_RECIPE_KEYS = {
    *("MODEL.META_ARCHITECTURE", "MODEL.BACKBONE.NAME", "SPDL.PROTOCOL", "SPDL.MASKS.ENABLED"),
}
# Settings that a shipped benchmark config has for the sake of its data set alone.
_DATA_SET_KEYS = (
    ("FIRST_BOXES", "FIRST_SHARE"),
    ("FIRST_BOXES", "HEAD_WEIGHTS"),
    ("DENSE", "MIX_LAYERS"),
    ("DENSE", "ZOOMS"),
    ("RELABEL", "OBJECT_SHARE"),
    ("OBJECTS", "PRIOR"),
    ("EDGES", "PASSES"),
    ("EVIDENCE", "OVERRULE"),
)


def _shipped_folder() -> Path:
    # A wheel has the configs inside the package; a checkout has them beside it.
    here = Path(__file__).resolve().parent
    return here / "configs" if (here / "configs").is_dir() else here.parent / "configs"


class _PlainFiles(CfgNode):
    @classmethod
    def _open_cfg(cls, filename: str) -> io.StringIO:
        return io.StringIO(read_text(Path(filename)))


class _MethodOnly(CfgNode):
    """Reads shipped configs without what they set for their own data set."""

    @classmethod
    def _open_cfg(cls, filename: str) -> io.StringIO:
        path, text = Path(filename), read_text(Path(filename))
        if path.resolve().is_relative_to(_shipped_folder()):
            values = yaml.safe_load(text)
            if "TRAIN" in values.get("DATASETS", {}):
                for section, key in _DATA_SET_KEYS:
                    values.get("SPDL", {}).get(section, {}).pop(key, None)
            text = yaml.safe_dump(values)
        return io.StringIO(text)


class _OwnFilesOnly(CfgNode):
    """Reads shipped configs as empty."""

    @classmethod
    def _open_cfg(cls, filename: str) -> io.StringIO:
        is_shipped = Path(filename).resolve().is_relative_to(_shipped_folder())
        return io.StringIO("{}" if is_shipped else read_text(Path(filename)))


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
    shipped = _shipped_folder()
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
    except (ValueError, AssertionError, RecursionError, MemoryError) as error:
        raise SpdlError(
            f"{key} in {source} is {value!r}; it needs a value like {node[last]!r}."
        ) from error


def read_config_values(path: Path, *, own_images: bool = False) -> dict[str, Any]:
    """The keys that a file and its bases set. `own_images` is as for `load_config`."""
    reader = _MethodOnly if own_images else _PlainFiles
    try:
        return dict(flatten(reader.load_yaml_with_base(str(path), allow_unsafe=False)))
    except RecursionError as error:
        raise SpdlError(
            f"Cannot read the config {path}: it is nested too deeply, or is its own _BASE_."
        ) from error
    except (
        yaml.YAMLError,
        OSError,
        TypeError,
        AttributeError,
        AssertionError,
        ValueError,
    ) as error:
        raise SpdlError(f"Cannot read the config {path}: {error}") from error


def _assign_all(cfg: CfgNode, values: Mapping[str, Any], source: object) -> None:
    _check_keys(cfg, list(values), source)
    for key, value in values.items():
        _assign(cfg, key, value, source)


def apply_settings(cfg: CfgNode, settings: Settings) -> None:
    """Set keys from a dict, or from a list of KEY, VALUE, KEY, VALUE, ..."""
    if not isinstance(settings, Mapping):
        if len(settings) % 2:
            raise SpdlError(
                f"Settings come in pairs, KEY VALUE, after all flags; got {list(settings)}."
            )
        settings = dict(zip(settings[::2], settings[1::2], strict=True))
    _assign_all(cfg, settings, "the command")


def load_config(
    name_or_file: str, overrides: Sequence[Any] = (), *, own_images: bool = False
) -> CfgNode:
    """A config over the defaults, and `overrides` over that.

    Args:
        own_images: True takes only the method from a benchmark's config such as "disc_voc07",
            without the settings that suit its data set alone.
    """
    cfg, path = default_config(), find_config(name_or_file)
    _assign_all(cfg, read_config_values(path, own_images=own_images), path)
    apply_settings(cfg, overrides)
    return cfg


def config_from_stored(values: Mapping[str, Any], source: Path) -> CfgNode:
    """The config that has these flat `values`, but this machine's device.

    Keys that are not known here, such as those of a user's own backbone, are kept.
    """
    cfg = default_config()
    known = dict(flatten(cfg))
    for key, value in values.items():
        if key not in known:
            *parents, last = key.split(".")
            node = cfg
            for parent in parents:
                node = node.setdefault(parent, CfgNode())
            node.setdefault(last, value)
        elif key != "MODEL.DEVICE":
            _assign(cfg, key, repr(value) if isinstance(value, str) else value, source)
    return cfg


def chosen_keys(name_or_file: str | None, settings: Settings) -> set[str]:
    """The keys that a user chose by naming this config, if any, and by giving these settings.

    Naming a shipped config chooses its method, and leaves the rest to the release.
    """
    keys = set(settings if isinstance(settings, Mapping) else settings[::2])
    if name_or_file is None:
        return keys
    own = flatten(_OwnFilesOnly.load_yaml_with_base(str(find_config(name_or_file))))
    return keys | {key for key, _ in own} | _RECIPE_KEYS
