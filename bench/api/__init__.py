"""What plugin authors import. Nothing here imports torch; `bench.training` holds what does."""

from bench.api.arrays import MAX_DATA_BYTES, MAX_SIDE, as_inputs, as_labels, numbered
from bench.api.calibration import calibrate, comparable_signals, floored_log_odds
from bench.api.context import AttackContext, Context, DefenseContext, Queries, Reference, Shards, Target
from bench.api.data import Data, Samples, Spec, State
from bench.api.errors import InputError, NotApplicable
from bench.api.learners import logistic_regression, on_one_core
from bench.api.plugins import Attack, Dataset, Defense, Learner, Model, Oracle, Plugin, ReferenceAttack
from bench.api.privacy import Preparation, PrivacyBudget
from bench.api.recipe import PAPER_AUGMENTATION, Augmentation, Recipe, RecipeChanges
from bench.api.schema import Array, Column, Rows, Schema
from bench.api.settings import Settings
from bench.api.tokens import ScoredText, TokenAttack, Tokens
from bench.api.trees import Trees

__all__ = [
    "MAX_DATA_BYTES",
    "MAX_SIDE",
    "PAPER_AUGMENTATION",
    "Array",
    "Attack",
    "AttackContext",
    "Augmentation",
    "Column",
    "Context",
    "Data",
    "Dataset",
    "Defense",
    "DefenseContext",
    "InputError",
    "Learner",
    "Model",
    "NotApplicable",
    "Oracle",
    "Plugin",
    "Preparation",
    "PrivacyBudget",
    "Queries",
    "Recipe",
    "RecipeChanges",
    "Reference",
    "ReferenceAttack",
    "Rows",
    "Samples",
    "Schema",
    "ScoredText",
    "Settings",
    "Shards",
    "Spec",
    "State",
    "Target",
    "TokenAttack",
    "Tokens",
    "Trees",
    "as_inputs",
    "as_labels",
    "calibrate",
    "comparable_signals",
    "floored_log_odds",
    "logistic_regression",
    "numbered",
    "on_one_core",
]
