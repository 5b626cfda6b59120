"""The admin's pages for evaluation runs."""

from evaluation.admin.evaluation_runs import EvaluationRunAdmin

__all__ = ["EvaluationRunAdmin"]
