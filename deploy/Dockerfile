# From the top of the checkout: docker build -f deploy/Dockerfile -t IMAGE .
FROM python:3.11-slim

# Such as --build-arg 'EXTRAS=[envpool,robots]'.
ARG EXTRAS=""
COPY . /opt/antics
RUN pip install --no-cache-dir -c /opt/antics/constraints.txt "/opt/antics${EXTRAS}" \
    && useradd --create-home --uid 10001 antics

# A number, so that Kubernetes can check runAsNonRoot.
USER 10001
WORKDIR /home/antics
# With no shell around it, the trainer is process 1 and gets SIGTERM.
ENTRYPOINT ["antics"]
