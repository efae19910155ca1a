FROM python:3.13-slim

COPY requirements.txt /src/
RUN pip install --no-cache-dir --requirement /src/requirements.txt
COPY . /src
RUN pip install --no-cache-dir --no-deps /src \
    && useradd --uid 10001 --create-home prefixledger

USER 10001
EXPOSE 8000
ENTRYPOINT ["prefixledger-server"]
CMD ["web", "--host=0.0.0.0"]
