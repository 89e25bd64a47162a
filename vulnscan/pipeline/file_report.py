"""The findings of one file, from its functions, their predictions and their flaws."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from vulnscan.diagnostics.findings import Finding, ScoredFunction
from vulnscan.diagnostics.registry import get_rule, list_rules
from vulnscan.diagnostics.skips import PartialAnalysis, Skip
from vulnscan.errors import VulnscanError
from vulnscan.inference.probe.prediction import Prediction
from vulnscan.pipeline.baseline import BaselineMatcher
from vulnscan.pipeline.flaws import FileFlaws, build_flaw_finding
from vulnscan.pipeline.ignore_comments import IgnoreComment, find_ignore_comments, mark_inherited_comments
from vulnscan.pipeline.likely_flaws import select_likely_flaws
from vulnscan.rules.ranking import EDIT_RULE, RankingRules
from vulnscan.rules.scan_target import ScanTarget
from vulnscan.sources.provider import SourceProvider
from vulnscan.sources.selection import is_in_test_directory
from vulnscan.syntax.pairing import FunctionVersion
from vulnscan.syntax.units import Function, SourceFile

if TYPE_CHECKING:
    from vulnscan.rules.edits.losses import Loss

_EDIT_CAVEAT = " in a scan of whole files; if it accepts an edit, keep it until that edit is merged"


@dataclass(frozen=True, slots=True)
class FileTask:
    file: SourceFile
    provider: SourceProvider  # of the file's revision
    targets: Sequence[ScanTarget]  # every function, or in a scan of changes the changed ones and those with a new flaw
    flaws: FileFlaws
    is_change: bool = False
    origins: Mapping[Function, FunctionVersion | None] = field(default_factory=dict)  # in the first parent


@dataclass(frozen=True, slots=True)
class ReportPolicy:
    rule_ids: frozenset[str]  # the enabled rules
    ranking: RankingRules | None  # None without a probe
    applies_ignores: bool  # ignore comments, and the limit to errors in test directories
    is_top_mode: bool  # every function is a finding, and the collector keeps the highest

    def hides_changed_warnings(self, path: str) -> bool:
        return self.applies_ignores and is_in_test_directory(path)


@dataclass(slots=True)
class FileReport:
    findings: list[Finding] = field(default_factory=list)
    untriggered: list[Finding] = field(default_factory=list)  # shown only because of `--top`
    functions: list[tuple[ScoredFunction, ScanTarget, Prediction | None]] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    partly_analyzed: list[PartialAnalysis] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    hidden_by: list[str] = field(default_factory=list)  # one entry for each hidden finding


def analyze_file(
    task: FileTask, predictions: Mapping[ScanTarget, Prediction], policy: ReportPolicy, baseline: BaselineMatcher
) -> FileReport:
    """`predictions` are passed in, so that the caller can batch the model's work across files."""
    report = FileReport()
    comments: defaultdict[Function | None, list[IgnoreComment]] = defaultdict(list)
    found = find_ignore_comments(task.file) if policy.applies_ignores else ()
    for comment in mark_inherited_comments(found, task.origins):
        comments[comment.function].append(comment)
    used: set[IgnoreComment] = set()
    hides_warnings = task.is_change and policy.hides_changed_warnings(task.file.path)
    # A function has several targets if it has several earlier versions, as in a merge.
    seen_functions: set[Function] = set()
    seen_findings: set[tuple[Function, str, str]] = set()
    for target in task.targets:
        function, prediction = target.after.function, predictions.get(target)
        scores = policy.ranking.get_function_scores(prediction) if policy.ranking and prediction else ()
        location = (function.path, function.name, function.start_line, function.end_line)
        scored = ScoredFunction(*location, *scores)
        if function not in seen_functions:
            seen_functions.add(function)
            report.functions.append((scored, target, prediction))
            if reason := task.flaws.incomplete_reasons.get(function):
                report.partly_analyzed.append(PartialAnalysis(*location, reason))
            if prediction and prediction.beyond_context:
                reason = f"{function.name} is longer than the model's context, and this probe read only its end"
                report.skipped.append(Skip(function.path, reason, function.start_line, function.end_line))
        for finding, is_triggered in _build_findings(task, target, scored, prediction, policy):
            if (key := (function, finding.rule, finding.fingerprint)) in seen_findings:
                continue
            seen_findings.update([key] if is_triggered else ())
            hiding = [comment for comment in comments.get(function, ()) if comment.hides(finding)]
            if hiding and is_triggered:
                used.update(hiding)
                report.hidden_by.append("ignore comments")
            elif not hiding and baseline.claim_entry(finding, task.file if task.is_change else None):
                report.hidden_by.append("the baseline")
            elif not hiding and is_triggered and hides_warnings and finding.severity != "error":
                report.hidden_by.append("the limit to errors in test directories")
            elif not hiding:
                (report.findings if is_triggered else report.untriggered).append(finding)
    if not task.is_change:
        has_scores = all(target in predictions for target in task.targets)
        # Without the site head's scores, a comment for a likely finding looks unused.
        for function in task.flaws.sites.keys() - {
            target.after.function for target in task.targets if target in predictions
        }:
            used.update(comments.get(function, ()))
        report.notices = [
            f"{task.file.path}:{comment.line}: {problem}"
            for group in comments.values()
            for comment in group
            if (problem := _find_comment_problem(comment, comment in used, policy.rule_ids, has_scores))
        ]
    return report


def _build_findings(
    task: FileTask, target: ScanTarget, scored: ScoredFunction, prediction: Prediction | None, policy: ReportPolicy
) -> Iterator[tuple[Finding, bool]]:
    """Each finding, and whether its rule triggers without `--top`."""
    for flaw in task.flaws.by_function.get(target.after.function, ()):
        yield build_flaw_finding(flaw, scored, task.file, task.provider, is_introduced=task.is_change), True
    triggered: list[str] = []
    if policy.ranking and prediction and target.is_change == task.is_change:
        triggered = policy.ranking.get_triggered_rules(prediction, target.evidence.facts if target.evidence else ())
    loss = _select_loss(task, target, is_triggered=EDIT_RULE in triggered)
    if loss:
        from vulnscan.rules.edits.findings import build_loss_finding  # a scan of whole files does not need it

        yield build_loss_finding(loss, target, scored), True
    if not (policy.ranking and prediction) or target.is_change != task.is_change:
        return
    sites = task.flaws.sites.get(target.after.function, ())
    for flaw, site_scored in select_likely_flaws(sites, scored, prediction, policy.ranking.metadata):
        yield build_flaw_finding(flaw, site_scored, task.file, task.provider, is_introduced=task.is_change), True
    enabled = policy.rule_ids - {EDIT_RULE} if loss else policy.rule_ids
    rule_ids = [rule_id for rule_id in triggered if rule_id in enabled]
    if policy.is_top_mode and not (rule_ids or loss):
        rates = policy.ranking.get_false_positive_rates(prediction)
        rule_ids = sorted(filter(enabled.__contains__, rates), key=rates.__getitem__)[:1]
    for rule_id in rule_ids:
        yield policy.ranking.build_finding(rule_id, target, prediction), rule_id in triggered


def _select_loss(task: FileTask, target: ScanTarget, *, is_triggered: bool) -> "Loss | None":
    """The lost protection that a `risky-edit` finding names. `is_triggered` is the probe's decision."""
    flaw_lines = {flaw.candidate.span.line for flaw in task.flaws.by_function.get(target.after.function, ())}
    for loss in target.evidence.losses if target.evidence else ():
        if loss.is_certain or (is_triggered and loss.is_explanatory):
            # Without removed code to show, it would only repeat the flaw finding.
            is_repeated = loss.use.span.line in flaw_lines and not (loss.origin and target.before)
            return None if is_repeated else loss
    return None


def _find_comment_problem(
    comment: IgnoreComment, is_used: bool, rule_ids: frozenset[str], has_scores: bool
) -> str | None:
    """A comment is reported as unused only if the rules that it could hide were run."""
    try:
        rules = [get_rule(rule_id) for rule_id in comment.rule_ids]
    except VulnscanError as error:
        return f"this ignore comment names an {error}"
    if rules:
        were_run = all(rule.id in rule_ids - {EDIT_RULE} and (rule.is_flaw or has_scores) for rule in rules)
    else:
        were_run = has_scores and len(rule_ids) == len(list_rules())
    if is_used or not were_run:
        return None
    may_accept_edit = comment.function and not rules
    return "this ignore comment hides nothing" + (_EDIT_CAVEAT if may_accept_edit else "")
