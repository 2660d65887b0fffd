services:
  server:
    image: my-server
    healthcheck:
      test: ["CMD", "envcheck", "health", "--require", "gpus>=1"]
      interval: 30s
      # Longer than envcheck's own 30 s, so that a hung driver is reported as that.
      timeout: 40s
      start_period: 60s
      retries: 3
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
