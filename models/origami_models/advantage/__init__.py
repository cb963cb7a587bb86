"""Advantage labels by RECAP and STEAM, and checks of a policy that was trained on them."""
