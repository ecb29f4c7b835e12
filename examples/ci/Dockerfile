FROM busybox:1.37
COPY messages /messages
CMD ["sh", "-c", "find /messages -type f -exec cat {} + && exec sleep 86400"]
