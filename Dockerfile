FROM python:3.12-slim

COPY . /source
RUN pip install --no-cache-dir /source \
    && useradd --uid 10001 --create-home sipts \
    && install --directory --owner sipts /data /kernels

# Kernels are compiled for the processor that runs them, on first use. A volume here lets containers share the work.
ENV SIPTS_HOME=/data NUMBA_CACHE_DIR=/kernels PYTHONUNBUFFERED=1
USER sipts
WORKDIR /data
CMD ["sipts", "--help"]
