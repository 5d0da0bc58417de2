# Images, audio, rerank and realtime sessions under a team's budget. See docs/media.md.

upstreams:
  openai:
    api: openai
    base_url: https://api.openai.com/v1
    api_key: ${OPENAI_API_KEY}
  azure:
    api: openai
    base_url: https://my-resource.openai.azure.com
    api_key: ${AZURE_OPENAI_API_KEY}
  cohere:
    api: openai
    base_url: https://api.cohere.com/v1   # serves /v2/rerank too
    api_key: ${COHERE_API_KEY}
  deepgram:
    api: openai
    base_url: https://api.deepgram.com/v1
    headers: {Authorization: "Token ${DEEPGRAM_API_KEY}"}

models:
  voice:   # a realtime model, on Azure first
    base_model: gpt-realtime
    targets:
      - {upstream: azure, model: voice-sweden}
      - {upstream: openai, model: gpt-realtime}
  rerank-v3.5: {upstream: cohere}
  nova-3:
    upstream: deepgram
    usd_per_unit: {audio_minute: 0.0043}   # the price list lacks Deepgram, so write your own rate

teams:
  studio:
    keys: ["${STUDIO_KEY}"]
    allow_routes: [images, audio, rerank, realtime]
    models: [voice, "gpt-image-*", "*-transcribe", whisper-1, tts-1, rerank-v3.5, nova-3]
    budgets:
      - {usd: 50, per: day}
    rate_limits: {concurrent: 40}   # an open session counts as one call
