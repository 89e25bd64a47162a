"""Trains an ensemble on one task."""

from dataclasses import dataclass

import torch
from torch.nn.functional import dropout

from vulnscan.inference.model.device import choose_dtype
from vulnscan.inference.probe.bags import Bag
from vulnscan.inference.probe.line_net import Ensemble
from vulnscan.training.recipes.lines.tasks import Task

_MAX_BATCH_SIZE = 128
_MIN_STEPS_PER_EPOCH = 100  # a small data set gets smaller batches


@dataclass(frozen=True, slots=True)
class Schedule:
    epochs: int
    learning_rate: float = 2e-3
    weight_decay: float = 0.1
    input_dropout: float = 0.2


def train_ensemble(ensemble: Ensemble, task: Task, schedule: Schedule) -> None:
    """The members share batches, but not their first weights, their dropout or their loss."""
    device = ensemble.mean.device
    optimizer = torch.optim.AdamW(
        ensemble.parameters(), schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
    )
    size = min(len(task.items) // _MIN_STEPS_PER_EPOCH + 8, _MAX_BATCH_SIZE)
    steps = schedule.epochs * -(-len(task.items) // size)
    decay = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) * 10 / steps, 1 - step / steps))
    dtype = choose_dtype(device)
    ensemble.train()
    for _ in range(schedule.epochs):
        for indices in torch.randperm(len(task.items)).split(size):
            items = [task.items[index] for index in indices.tolist()]
            bag = Bag.join([item.bag for item in items]).to(device)
            targets = torch.cat([item.target for item in items]).to(device)
            weights = torch.tensor([item.weight for item in items], device=device)
            states = ensemble.standardize(bag).to(dtype)
            optimizer.zero_grad()
            for member in ensemble.members:
                # One mask for the batch: on a CPU, drawing one for every line would take longer than the step.
                mask = dropout(torch.ones_like(states[0]), schedule.input_dropout)
                with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
                    outputs = member(bag, states * mask)
                (task.loss(outputs, bag, targets) @ weights / size).backward()
            optimizer.step()
            decay.step()
    ensemble.eval()
