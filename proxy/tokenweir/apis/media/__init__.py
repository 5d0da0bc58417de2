"""The APIs for images, speech, transcription, rerank and realtime, which are never trimmed or capped."""
