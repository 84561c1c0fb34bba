/* The core on the host, for the sanitizers: the line is stdin and stdout.
 *
 *   host_board vectors   the device of the protocol's test vectors
 *   host_board net       the fixed-point network, with storage
 *   host_board chip      a slow device that gives outputs, and logs each call to stderr
 *   host_board meter     the same, giving only errors
 *
 * An escape followed by T or R, which no frame holds, lets a second pass or reboots the board.
 */
#include <stdio.h>
#include <string.h>

#include "wp_net.h"

static int16_t codes[3], *applied, readings;
static uint8_t storage[1024];

static void send_byte(uint8_t byte) { putchar(byte); }
static uint8_t load_byte(uint16_t address) { return storage[address]; }
static void store_byte(uint16_t address, uint8_t byte) { storage[address] = byte; }

static void set_weight(uint16_t index, int16_t code) { codes[index] = code; }
static void apply_pattern(int16_t *pattern) { applied = pattern; }
static int32_t output(void) { return codes[0] * applied[0] + codes[1] * applied[1] + codes[2]; }
static int16_t read_output(uint16_t index) { return (int16_t)(output() + index); }

static int32_t read_error(const int16_t *targets, uint16_t beta)
{
    return targets[0] == -32768 ? WP_BAD_ERROR : (int32_t)(1001LL * (targets[0] - output()) + beta);
}

static void log_weight(uint16_t index, int16_t code) { fprintf(stderr, "w%d=%d ", index, code); }
static void log_wait(uint32_t microseconds) { fprintf(stderr, "wait%u ", (unsigned)microseconds); }
static void log_safe(void) { fprintf(stderr, "safe "); }

static void log_pattern(int16_t *pattern)
{
    applied = pattern;
    fprintf(stderr, "apply ");
}

/* The first input, plus 0 and 10 in turn. */
static int16_t log_output(uint16_t index)
{
    fprintf(stderr, "read ");
    return applied[0] == 999 ? WP_BAD_OUTPUT : (int16_t)(applied[0] + index + 10 * (readings++ & 1));
}

static int32_t log_error(const int16_t *targets, uint16_t beta) { return 65000 * targets[0] + log_output(beta); }

static bool power_up(const char *device)
{
    wp_board = (wp_board_t){
        .send_byte = send_byte, .set_weight = set_weight, .apply_pattern = apply_pattern, .name = "vectors",
        .layers = {2, 1}, .code_min = -1000, .code_max = 1000, .input_min = -16, .input_max = 16,
        .output_min = -4096, .output_max = 4096, .weight_unit = 1.0f / 256, .input_unit = 1.0f / 16,
        .output_unit = 1.0f / 4096, .error_unit = 1.0f / 4096 / 4096, .reading_ns = 1000,
    };
    if (!strcmp(device, "vectors")) {
        wp_board.read_output = read_output;
        wp_board.read_error = read_error;
        wp_board.error_takes_beta = true;
        memcpy(wp_board.id, "\1\2\3\4\5\6\7\10", 8);
    } else if (!strcmp(device, "net")) {
        wp_net_install();
        wp_board.load_byte = load_byte;
        wp_board.store_byte = store_byte;
        wp_board.storage_bytes = sizeof storage;
    } else {
        if (!strcmp(device, "chip")) wp_board.read_output = log_output;
        if (!strcmp(device, "meter")) wp_board.read_error = log_error;
        wp_board.set_weight = log_weight;
        wp_board.apply_pattern = log_pattern;
        wp_board.make_safe = log_safe;
        wp_board.wait_us = log_wait;
        wp_board.settle_us = 7;
        wp_board.averages = 2;
    }
    return wp_begin();
}

int main(int argc, char **argv)
{
    if (argc != 2 || !power_up(argv[1])) return 2;
    uint32_t now_ms = UINT32_MAX - 1500; /* about to wrap */
    for (int byte, previous = 0; (byte = getchar()) != EOF; previous = byte) {
        wp_receive((uint8_t)byte);
        if (previous == 0xDB && byte == 'T') now_ms += 1000;
        if (previous == 0xDB && byte == 'R') power_up(argv[1]);
        wp_tick(now_ms);
    }
    return 0;
}
