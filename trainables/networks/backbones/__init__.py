"""Pretrained backbones in timm's or transformers' format: fetching, describing, building and freezing them."""
