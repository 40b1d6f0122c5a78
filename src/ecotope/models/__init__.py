"""The models: arrays in, frozen dataclasses out."""
