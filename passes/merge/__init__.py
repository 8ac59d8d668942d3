"""Merging work-items: SIMD lanes times unrolled copies, under masks where they disagree."""
