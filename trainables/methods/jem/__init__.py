"""The joint energy-based model: its loss, SGLD sampler, starting points, diagnostics and recipes."""
