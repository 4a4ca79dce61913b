"""Reading, writing, resampling, aligning and measuring audio, and the types that every layer shares."""
