"""The recipes that `noctule train` knows. A new model is one module and one line here."""

import runpy
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from noctule.firmware_bridge.errors import NoctuleError

if TYPE_CHECKING:
    from noctule.export.recipe import Job, Recipe

RECIPES = {
    "conv-bilstm": "noctule.export.models.conv_bilstm:ConvBiLstmRecipe",
    "elm": "noctule.export.models.elm:ElmRecipe",
    "tcn-resgru-mha": "noctule.export.models.tcn_resgru_mha:PlotFilterRecipe",
    "tcn-resgru-mha-mmwave": "noctule.export.models.tcn_resgru_mha:PointFilterRecipe",
    "slstm": "noctule.export.models.slstm:SlstmRecipe",
}
# The recipe whose inputs and task a user's own model takes on.
ROLES = {"filter": "tcn-resgru-mha", "locator": "conv-bilstm", "forecaster": "elm"}


def make_recipe(job: "Job") -> "Recipe[Any]":
    """The job's model is a name in `RECIPES`, or a user's recipe as FILE.py:CLASS."""
    from noctule.export.recipe import Recipe  # with PyTorch, which `--help` does without

    kind: Any
    if is_user_code(job.model):
        kind = load_user_code(job.model)
        if not (isinstance(kind, type) and issubclass(kind, Recipe)):
            raise NoctuleError(f"{job.model} must be a subclass of noctule.export.recipe.Recipe")
    elif job.model in RECIPES:
        module, _, name = RECIPES[job.model].partition(":")
        kind = getattr(import_module(module), name)
    else:
        raise NoctuleError(f"unknown model '{job.model}'; choose from {', '.join(RECIPES)}, or give FILE.py:CLASS")
    recipe: Recipe[Any] = kind(job)
    return recipe


def is_user_code(text: str) -> bool:
    return ".py:" in text


def load_user_code(text: str) -> Any:
    """Runs FILE.py of FILE.py:NAME, and returns what it defines as NAME."""
    path, _, name = text.rpartition(":")
    defined = runpy.run_path(path, run_name=Path(path).stem)
    if not callable(defined.get(name)):
        raise NoctuleError(f"{path} defines no class or function '{name}'")
    return defined[name]
