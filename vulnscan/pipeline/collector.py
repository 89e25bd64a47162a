"""Merges file reports into a scan's result, and keeps only what a report needs."""

from collections import Counter
from heapq import heappush, heappushpop

from vulnscan.diagnostics.findings import Finding, Listing, ScoredFunction, get_sort_key
from vulnscan.diagnostics.skips import PartialAnalysis, Skip
from vulnscan.pipeline.file_report import FileReport
from vulnscan.pipeline.results import ScanResult, Summary
from vulnscan.pipeline.settings import Settings

_TOP_FUNCTION_COUNT = 300  # in the HTML report


class FindingCollector:
    def __init__(self, settings: Settings, *, keeps_top_functions: bool) -> None:
        self.file_count = 0
        self.skipped: list[Skip] = []
        self.model_error: str | None = None
        self._settings, self._keeps_top_functions = settings, keeps_top_functions
        self._function_count = self._flaw_count = 0
        self._findings: list[Finding] = []
        self._gate_findings: dict[tuple[str, bool], Finding] = {}
        self._functions: list[ScoredFunction] = []
        self._partly_analyzed: list[PartialAnalysis] = []
        self._top_functions: list[tuple[float, int, ScoredFunction, Listing]] = []  # a min-heap
        self._notices: list[str] = []
        self._hidden_counts: Counter[str] = Counter()

    def add_report(self, report: FileReport) -> None:
        self.skipped += report.skipped
        self._partly_analyzed += report.partly_analyzed
        self._notices += report.notices
        self._hidden_counts.update(report.hidden_by)
        self._findings += [*report.findings, *report.untriggered]
        self._gate_findings |= {(finding.rule, finding.is_introduced): finding for finding in report.findings}
        self._flaw_count += sum(finding.is_flaw for finding in report.findings)
        if self._settings.top and len(self._findings) >= 2 * self._settings.top:
            self._findings = self._rank_findings()
        for scored, target, prediction in report.functions:
            self._function_count += 1
            if self._settings.all_functions:
                self._functions.append(scored)
            is_full = len(self._top_functions) == _TOP_FUNCTION_COUNT
            if self._keeps_top_functions and prediction and (not is_full or scored.score > self._top_functions[0][0]):
                entry = (scored.score, -self._function_count, scored, target.build_listing(prediction.lines))
                (heappushpop if is_full else heappush)(self._top_functions, entry)

    def build_result(self, mode: str, cache_hits: int, seconds: float, warnings: list[str]) -> ScanResult:
        findings = self._rank_findings()
        if omitted_count := self._flaw_count - sum(finding.is_flaw for finding in findings):
            self._hidden_counts["--top, which name a flaw"] = omitted_count
        hidden = [f"findings hidden by {cause}: {count}" for cause, count in self._hidden_counts.items()]
        failure = [f"the model failed, so only flaw findings are complete: {self.model_error}"]
        return ScanResult(
            self._settings.root,
            tuple(findings),
            tuple(self._functions) if self._settings.all_functions else None,
            tuple(self.skipped),
            Summary(mode, self.file_count, self._function_count, cache_hits, seconds, len(self._partly_analyzed)),
            (*self._notices, *hidden, *warnings, *(failure if self.model_error else ())),
            tuple(self._partly_analyzed),
            self.model_error,
            tuple(entry[2:] for entry in sorted(self._top_functions, reverse=True)),
            tuple(self._gate_findings.values()),
        )

    def _rank_findings(self) -> list[Finding]:
        return sorted(self._findings, key=get_sort_key)[: self._settings.top]
