/* A producer that speaks the acknowledged protocol of docs/protocol.md, with libzmq alone.
 *
 *   cc -O2 -o producer producer.c -lzmq
 *   printf '1773475500.0 0.12\n1773475500.5 0.93\n' | ./producer tcp://127.0.0.1:5556 pump-1 cnn
 *
 * Each line of input is a time in seconds and a score. One message is in flight at a time, and
 * sending waits for the sidecar, so on a device it belongs on a thread of its own.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zmq.h>

enum { BATCH = 100, MAX_NAME = 255, PATIENCE_MS = 2000, ATTEMPTS = 30 };

/* Writing msgpack. A buffer has room for a full batch and the longest names. */

typedef struct {
    uint8_t bytes[16 * BATCH + 4 * MAX_NAME];
    size_t size;
} Buffer;

static void put(Buffer *out, uint8_t tag, uint64_t number, int width) {
    out->bytes[out->size++] = tag;
    while (width--) out->bytes[out->size++] = (uint8_t)(number >> 8 * width);
}

static void put_map(Buffer *out, int keys) { put(out, (uint8_t)(0x80 | keys), 0, 0); }

static void put_text(Buffer *out, const char *text) {
    size_t size = strlen(text);
    put(out, 0xd9, size, 1);
    memcpy(out->bytes + out->size, text, size);
    out->size += size;
}

/* int64 or float64 values as `bin`, little-endian whatever this machine is. */
static void put_column(Buffer *out, const void *values, size_t count) {
    put(out, 0xc5, 8 * count, 2);
    for (size_t row = 0; row < count; row++) {
        uint64_t bits;
        memcpy(&bits, (const char *)values + 8 * row, 8);
        for (int byte = 0; byte < 8; byte++) out->bytes[out->size++] = (uint8_t)(bits >> 8 * byte);
    }
}

/* Reading msgpack: only what a reply holds, which is a map of numbers, texts and lists of texts. */

typedef struct {
    const uint8_t *at, *end;
} Reader;

typedef struct {
    uint64_t number; /* or a text's size, or the items of a list or map */
    const char *text;
    int is_list;
} Item;

static Item next_item(Reader *in) {
    Item item = {0, NULL, 0};
    if (in->at >= in->end) return item;
    uint8_t tag = *in->at++;
    int width = 0, is_text = (tag & 0xe0) == 0xa0 || (tag >= 0xd9 && tag <= 0xdb);
    item.is_list = (tag & 0xf0) == 0x90 || tag == 0xdc;
    if (tag < 0xc0) item.number = tag & (tag < 0x80 ? 0x7f : is_text ? 0x1f : 0x0f);
    else if (tag >= 0xcc && tag <= 0xcf) width = 1 << (tag - 0xcc);
    else if (is_text) width = 1 << (tag - 0xd9);
    else if (tag == 0xdc || tag == 0xde) width = 2;
    while (width-- && in->at < in->end) item.number = item.number << 8 | *in->at++;
    if (is_text) {
        if (item.number > (uint64_t)(in->end - in->at)) item.number = (uint64_t)(in->end - in->at);
        item.text = (const char *)in->at;
        in->at += item.number;
    }
    return item;
}

static int is(Item item, const char *text) {
    return item.text && item.number == strlen(text) && !memcmp(item.text, text, item.number);
}

static void complain(Item item) {
    if (item.text) fprintf(stderr, "sidecar: %.*s\n", (int)item.number, item.text);
}

/* The protocol. */

typedef struct {
    void *context, *socket;
    const char *endpoint, *asset, *model;
    char boot[64];
    uint64_t seq, rejected;
} Producer;

static void fail(const char *what) {
    fprintf(stderr, "producer: %s\n", what);
    exit(1);
}

/* A new socket drops what the old one had queued, and leaves a dead connection behind. */
static void reconnect(Producer *producer) {
    int linger = 0, patience = PATIENCE_MS;
    if (producer->socket) zmq_close(producer->socket);
    producer->socket = zmq_socket(producer->context, ZMQ_DEALER);
    zmq_setsockopt(producer->socket, ZMQ_LINGER, &linger, sizeof linger);
    zmq_setsockopt(producer->socket, ZMQ_RCVTIMEO, &patience, sizeof patience);
    zmq_setsockopt(producer->socket, ZMQ_SNDTIMEO, &patience, sizeof patience);
    if (zmq_connect(producer->socket, producer->endpoint)) fail(zmq_strerror(zmq_errno()));
}

/* Whether the sidecar says in time that it has stored message `seq`. */
static int stored(Producer *producer) {
    zmq_msg_t reply;
    int found = 0;
    zmq_msg_init(&reply);
    while (!found && zmq_msg_recv(&reply, producer->socket, 0) >= 0) {
        const uint8_t *bytes = zmq_msg_data(&reply);
        Reader in = {bytes, bytes + zmq_msg_size(&reply)};
        uint64_t ack = 0, rejected = 0;
        int ours = 0, failed = 0;
        for (uint64_t keys = next_item(&in).number; keys && in.at < in.end; keys--) {
            Item key = next_item(&in), value = next_item(&in);
            if (is(key, "boot")) ours = is(value, producer->boot);
            if (is(key, "ack")) ack = value.number;
            if (is(key, "rejected")) rejected = value.number;
            if (is(key, "error")) failed = 1, complain(value);
            while (value.is_list && value.number--) complain(next_item(&in));
        }
        found = ours && !failed && ack == producer->seq;
        if (found) producer->rejected += rejected;
    }
    zmq_msg_close(&reply);
    return found;
}

static void send_frames(Producer *producer, const int64_t *t, const double *score, size_t count) {
    Buffer header = {.size = 0}, payload = {.size = 0};
    put_map(&header, 3);
    put_text(&header, "producer"), put_text(&header, producer->asset);
    put_text(&header, "boot"), put_text(&header, producer->boot);
    put_text(&header, "seq"), put(&header, 0xcf, ++producer->seq, 8);
    put_map(&payload, 5);
    put_text(&payload, "type"), put_text(&payload, "frame");
    put_text(&payload, "asset"), put_text(&payload, producer->asset);
    put_text(&payload, "model"), put_text(&payload, producer->model);
    put_text(&payload, "t"), put_column(&payload, t, count);
    put_text(&payload, "score"), put_column(&payload, score, count);
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) { /* under the same seq each time */
        zmq_send(producer->socket, header.bytes, header.size, ZMQ_SNDMORE);
        zmq_send(producer->socket, payload.bytes, payload.size, 0);
        if (stored(producer)) return;
        reconnect(producer);
    }
    fail("the sidecar acknowledges nothing");
}

int main(int argc, char **argv) {
    if (argc != 4) fail("usage: producer ENDPOINT ASSET MODEL < frames");
    if (strlen(argv[2]) > MAX_NAME || strlen(argv[3]) > MAX_NAME) fail("a name is too long");
    Producer producer = {zmq_ctx_new(), NULL, argv[1], argv[2], argv[3], "", 0, 0};

    /* Not from the clock: a device without a battery wakes at the same time after each cut. */
    unsigned long long noise;
    FILE *random = fopen("/dev/urandom", "rb");
    if (!random || fread(&noise, sizeof noise, 1, random) != 1) fail("cannot read /dev/urandom");
    fclose(random);
    snprintf(producer.boot, sizeof producer.boot, "%016llx", noise);
    reconnect(&producer);

    int64_t t[BATCH];
    double score[BATCH], seconds;
    size_t count = 0, total = 0;
    int fields;
    while ((fields = scanf("%lf %lf", &seconds, &score[count])) == 2) {
        if (!(seconds >= 0 && seconds < 9e9)) break;
        t[count++] = (int64_t)(seconds * 1e6 + 0.5) * 1000;
        total++;
        if (count == BATCH) send_frames(&producer, t, score, count), count = 0;
    }
    if (count) send_frames(&producer, t, score, count);
    printf("%zu frames delivered, %llu rejected\n", total, (unsigned long long)producer.rejected);
    zmq_close(producer.socket);
    zmq_ctx_term(producer.context);
    if (fields != EOF) fail("the next line is not a time in seconds and a score");
    return producer.rejected != 0;
}
