"""Block-scaled tensors on the host side: their formats, layouts and conversions."""
