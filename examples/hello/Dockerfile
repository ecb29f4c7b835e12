FROM busybox:1.37

# Stands for a project's dependencies: large, and seldom changed.
RUN dd if=/dev/urandom of=/dependencies.bin bs=1M count=16

# Stands for its code: small, and changed all day.
COPY message.txt /message.txt

CMD ["cat", "/message.txt"]
