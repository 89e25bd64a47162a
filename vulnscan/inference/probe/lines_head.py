"""The bundled probe's heads. One forward pass of the LLM feeds them all."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from vulnscan.inference.probe.bags import FUNCTION_FEATURES, Bag, build_function_bags
from vulnscan.inference.probe.edit_bags import EDIT_FEATURES, DiffLine, Role, build_query_edit_bag
from vulnscan.inference.probe.evidence_head import EvidenceHead
from vulnscan.inference.probe.lexical import LexicalModel
from vulnscan.inference.probe.line_net import Ensemble
from vulnscan.inference.probe.prediction import EditPrediction, Prediction, Query
from vulnscan.inference.probe.query_activations import QueryActivations
from vulnscan.inference.probe.site_head import SiteHead

EDIT_HEADS = ("undoing", "introducing")  # an edit may take a protection away, or write a new flaw
_MAX_REPORTED_LINES = 8
_ROUNDING_MARGIN = 1e-3
# The output order of a weakness head whose probe.json lists no labels. Stored probes depend on it.
_DEFAULT_WEAKNESS_LABELS = ("bounds", "lifetime", "null", "integer", "leak", "race", "validation")


class LinesHead(nn.Module):
    blend: Tensor  # the weights of `compute_stacking_features`
    edit_offsets: Tensor  # put the edit heads on one scale
    weakness_confidence: Tensor  # a family is named only above this probability

    def __init__(
        self,
        width: int,
        layers: int,
        buckets: int,
        hidden: int,
        members: dict[str, int],
        weakness_labels: Sequence[str] = _DEFAULT_WEAKNESS_LABELS,
        site_features: Sequence[str] = (),
        evidence_features: Sequence[str] = (),
    ) -> None:
        """`members` gives the size of each head's ensemble. A head that had no data to learn from has 0."""
        super().__init__()
        self.arguments: dict[str, Any] = {
            "width": width,
            "layers": layers,
            "buckets": buckets,
            "hidden": hidden,
            "members": members,
            "weakness_labels": list(weakness_labels),
        }
        self.weakness_labels = tuple(weakness_labels)
        function = (width * layers, FUNCTION_FEATURES, hidden)
        shapes = {
            "function": (*function, 2),
            "line": (*function, 1),
            "weakness": (*function, 1 + len(weakness_labels)),
            **dict.fromkeys(EDIT_HEADS, (width * (layers + 1), EDIT_FEATURES, hidden, 2, len(Role))),
        }
        self.nets = {name: Ensemble(members[name], *shape) for name, shape in shapes.items() if members[name]}
        self.ensembles = nn.ModuleDict(self.nets)
        self.edit_heads = [name for name in EDIT_HEADS if name in self.nets]
        self.lexical = LexicalModel(buckets)
        self.register_buffer("blend", torch.zeros(4))
        self.register_buffer("edit_offsets", torch.zeros(len(self.edit_heads)))
        self.register_buffer("weakness_confidence", torch.ones(()))
        self.site: SiteHead | None = None
        if site_features:
            self.set_site_head(SiteHead(site_features, width * layers))
        self.evidence: EvidenceHead | None = None
        if evidence_features:
            self.set_evidence_head(EvidenceHead(evidence_features))

    def set_evidence_head(self, evidence_head: EvidenceHead) -> None:
        self.evidence, self.arguments["evidence_features"] = evidence_head, list(evidence_head.feature_names)

    def set_site_head(self, site_head: SiteHead) -> None:
        self.site, self.arguments["site_features"] = site_head, list(site_head.feature_names)

    def move_to_device(self, device: torch.device) -> None:
        self.ensembles.to(device)

    @torch.inference_mode()
    def predict_batch(self, items: Sequence[QueryActivations]) -> list[Prediction]:
        texts, after = [item.query.text for item in items], [item.after for item in items]
        bag = build_function_bags(texts, after)
        before_scores, edits = self._compute_before_scores(items), self._predict_edits(items)
        return [
            Prediction(
                score,
                lines,
                weakness,
                before_scores.get(item.query.before or ""),
                edits.get(item.query),
                site_scores=self.site.predict_sites(item) if self.site else (),
            )
            for item, score, lines, weakness in zip(
                items,
                self._compute_scores(texts, bag),
                self._compute_line_scores(bag),
                self._select_weaknesses(bag),
                strict=True,
            )
        ]

    @torch.inference_mode()
    def compute_max_scores(self, texts: Sequence[str]) -> list[float]:
        """For each text, an upper bound on its function score that holds for any activations."""
        centers, radii = self.nets["function"].compute_output_bounds()
        # Attention pooling is a weighted mean over lines, so it stays within the range of output 1.
        max_logit = self.blend[0] * centers[1] + self.blend[0].abs() * radii[1] + _ROUNDING_MARGIN
        return (max_logit + self._compute_lexical_features(texts) @ self.blend[1:]).double().sigmoid().tolist()

    def compute_stacking_features(self, texts: Sequence[str], bag: Bag) -> Tensor:
        pooled = bag.pool_by_attention(self.nets["function"](bag)).mean(1)
        return torch.cat([pooled, self._compute_lexical_features(texts)], 1)

    def _compute_lexical_features(self, texts: Sequence[str]) -> Tensor:
        return torch.tensor([[self.lexical.compute_logit(text), math.log1p(len(text)), 1] for text in texts])

    def predict_weaknesses(self, bag: Bag) -> list[tuple[float, str]]:
        confidences, indices = bag.pool_by_attention(self.nets["weakness"](bag)).mean(1).softmax(1).max(1)
        return list(zip(confidences.tolist(), (self.weakness_labels[index] for index in indices), strict=True))

    def compute_edit_logits(
        self, items: Sequence[QueryActivations]
    ) -> tuple[Tensor, list[Tensor], list[list[DiffLine]]]:
        """For each edit: each edit head's logit, each line's logit under each head, and those lines."""
        edit_bags = [build_query_edit_bag(item) for item in items]
        bag = Bag.join([bag for bag, _ in edit_bags])
        outputs = [self.nets[name](bag) for name in self.edit_heads]
        line_logits = torch.stack([values.sum(2).mean(1) for values in outputs], 1).split(bag.sizes.tolist())
        logits = torch.cat([bag.pool_by_attention(values).mean(1) for values in outputs], 1)
        return logits, list(line_logits), [lines for _, lines in edit_bags]

    def apply_evidence(self, queries: Sequence[Query], edit_logits: Tensor) -> Tensor:
        """The evidence head's logit replaces the undoing head's, which is the first."""
        if self.evidence is None:
            return edit_logits
        return torch.cat([self.evidence(queries, edit_logits[:, 0])[:, None], edit_logits[:, 1:]], 1)

    def _compute_scores(self, texts: Sequence[str], bag: Bag) -> list[float]:
        return (self.compute_stacking_features(texts, bag) @ self.blend).double().sigmoid().tolist()

    def _compute_before_scores(self, items: Sequence[QueryActivations]) -> dict[str, float]:
        before_activations = {
            item.query.before or "": item.before for item in items if item.before and item.is_before_whole
        }
        if not before_activations:
            return {}
        return dict(
            zip(
                before_activations,
                self._compute_scores(
                    [*before_activations], build_function_bags(before_activations, before_activations.values())
                ),
                strict=True,
            )
        )

    def _compute_line_scores(self, bag: Bag) -> list[tuple[float, ...]]:
        if "line" not in self.nets:
            return [()] * len(bag.sizes)
        shares = bag.compute_segment_softmax(self.nets["line"](bag)).mean(1)[:, 0].double().round(decimals=6)
        return [tuple(values.tolist()) for values in shares.split(bag.sizes.tolist())]

    def _select_weaknesses(self, bag: Bag) -> list[str | None]:
        if "weakness" not in self.nets:
            return [None] * len(bag.sizes)
        min_confidence = self.weakness_confidence.item()
        return [family if confidence > min_confidence else None for confidence, family in self.predict_weaknesses(bag)]

    def _predict_edits(self, items: Sequence[QueryActivations]) -> dict[Query, EditPrediction]:
        edited = [item for item in items if item.query.before not in (None, item.query.text)]
        if not (edited and self.edit_heads):
            return {}
        logits, line_logits, diffs = self.compute_edit_logits(edited)
        logits = self.apply_evidence([item.query for item in edited], logits)
        max_logits, head_indices = (logits + self.edit_offsets).max(1)
        scores = max_logits.double().sigmoid().tolist()
        return {
            item.query: _build_edit_prediction(self.edit_heads[head_index], score, values[:, head_index], lines)
            for item, head_index, score, values, lines in zip(
                edited, head_indices.tolist(), scores, line_logits, diffs, strict=True
            )
        }


def _build_edit_prediction(head: str, score: float, line_logits: Tensor, lines: list[DiffLine]) -> EditPrediction:
    changed = [
        lines[index] for index in line_logits.argsort(descending=True, stable=True).tolist() if lines[index].hunk
    ]
    added, removed = (
        tuple(line.index for line in changed if line.role == side)[:_MAX_REPORTED_LINES]
        for side in (Role.ADDED, Role.REMOVED)
    )
    rests_on_removal = not added or (head == "undoing" and changed[0].role == Role.REMOVED)
    return EditPrediction(score, added, removed, rests_on_removal)
