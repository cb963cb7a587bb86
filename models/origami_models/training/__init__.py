"""Fine-tuning, from a configuration to a verified bundle. `scripts/finetune` runs it."""
