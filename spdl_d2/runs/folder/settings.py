"""A model's config, and the settings that it found out as it went."""

from collections.abc import Mapping
from typing import Any

from detectron2.config import CfgNode

from ...config_files import config_from_stored, flatten, read_config_values
from ...utils.files import write_text
from .names import (
    CONFIG,
    RUN,
    SETTINGS,
)
from .state import FolderState


class SettingsFiles(FolderState):
    def _config_with(self, replaced: Mapping[str, Any]) -> CfgNode:
        path = self.path / CONFIG
        values = self._migrated(CONFIG, read_config_values(path), self.stored_format())
        with self.parsing(CONFIG):
            return config_from_stored(values | dict(replaced), path)

    def config(self) -> CfgNode:
        """Its complete config, with what it only found out as it went, such as its resolution."""
        return self._config_with(self.resolved_settings())

    def asked_config(self) -> CfgNode:
        """The config as it was when training began."""
        stored = self.read(SETTINGS) if self.has(SETTINGS) else {}
        with self.parsing(SETTINGS):
            return self._config_with(dict(stored.get("asked", {})))

    def resolved_settings(self) -> dict[str, Any]:
        with self.parsing(SETTINGS):
            return dict(self.read(SETTINGS)["settings"]) if self.has(SETTINGS) else {}

    def write_resolved_settings(self, settings: Mapping[str, Any]) -> None:
        """They go into config.yaml too, so that Detectron2's own tools can build the model."""
        if not self.is_begun():  # A user's own trainer wrote this config, if there is one.
            self.write(SETTINGS, {"settings": dict(settings)}, indent=1)
            return
        asked = dict(flatten(self.asked_config()))
        content = {"settings": dict(settings), "asked": {key: asked[key] for key in settings}}
        self.write(SETTINGS, content, indent=1)
        write_text(self.path / CONFIG, self.config().dump())

    def detector_config(self) -> CfgNode:
        """The config of the network that `weights()` fit.

        It names pretrained weights only if `weights()` lack the backbone, as they do once a
        retrained model has been taken out of its run.
        """
        cfg = self.config()
        if self.number or not (self.has(RUN) and self.read(RUN).get("shares_backbone")):
            cfg.SPDL.BACKBONE.WEIGHTS = ""
        if cfg.MODEL.META_ARCHITECTURE == "SpdlDisc":  # Only its prediction net is stored.
            cfg.MODEL.META_ARCHITECTURE = "SpdlFastRCNN"
        return cfg
