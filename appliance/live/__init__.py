"""The live stream: committed changes, journalled and pushed to WebSocket clients."""
