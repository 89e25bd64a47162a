"""From text to the frozen LLM's activations."""
