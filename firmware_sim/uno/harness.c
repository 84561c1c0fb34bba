/* An ATmega328P in libsimavr, as a library for machine.py. All that the sketch does to the outside is an event. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <simavr/avr_adc.h>
#include <simavr/avr_eeprom.h>
#include <simavr/avr_ioport.h>
#include <simavr/avr_spi.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>

enum { UART_BYTE, SPI_BYTE, PORT_B, CONVERSION };
enum { UCSR0B = 0xC1, UDRIE0 = 1 << 5, UBRR0L = 0xC4, RAM_START = 0x100, PAINT = 0xA5 };
enum { MAX_EVENTS = 4096, QUEUE_BYTES = 1 << 16 };

/* The first fields are read by machine.py. */
typedef struct {
    uint64_t cycle, last_sent_cycle;
    uint32_t n_events;
    bool idle, crashed;
    uint8_t events[2 * MAX_EVENTS];
    uint8_t *ram, *eeprom;

    avr_t *avr;
    avr_uart_t *uart;
    bool converting;
    uint16_t head, tail;
    uint8_t queue[QUEUE_BYTES];
} uno_t;

static void record(uno_t *uno, uint8_t kind, uint32_t value)
{
    uno->events[2 * uno->n_events] = kind;
    uno->events[2 * uno->n_events++ + 1] = (uint8_t)value;
}

static void on_uart(avr_irq_t *irq, uint32_t value, void *param)
{
    uno_t *uno = param;
    uno->last_sent_cycle = uno->avr->cycle + uno->uart->cycles_per_byte;
    record(uno, UART_BYTE, value);
}

static void on_spi(avr_irq_t *irq, uint32_t value, void *uno) { record(uno, SPI_BYTE, value); }

static void on_port_b(avr_irq_t *irq, uint32_t value, void *uno) { record(uno, PORT_B, value); }

static void on_conversion(avr_irq_t *irq, uint32_t value, void *uno)
{
    record(uno, CONVERSION, 0);
    ((uno_t *)uno)->converting = true;
}

/* Replaces simavr's, which waits in real time. */
static void on_sleep(avr_t *avr, avr_cycle_count_t cycles)
{
    uno_t *uno = avr->custom.data;
    bool receiving = uno->head != uno->tail || uno->uart->input.read != uno->uart->input.write;
    uno->idle = !receiving && !(avr->data[UCSR0B] & UDRIE0) && !avr_has_pending_interrupts(avr);
}

/* Bytes arrive at the baud rate whether or not the sketch keeps up, as on a wire. */
static avr_cycle_count_t deliver_byte(avr_t *avr, avr_cycle_count_t when, void *param)
{
    uno_t *uno = param;
    avr_raise_irq(uno->uart->io.irq + UART_IRQ_INPUT, uno->queue[uno->head++]);
    return uno->head == uno->tail ? 0 : when + uno->uart->cycles_per_byte;
}

static void stay_quiet(avr_t *avr, const int level, const char *format, va_list arguments) {}

static void listen_to(uno_t *uno, uint32_t peripheral, int number, avr_irq_notify_t notify)
{
    avr_irq_register_notify(avr_io_getirq(uno->avr, peripheral, number), notify, uno);
}

void uno_power_up(uno_t *uno)
{
    avr_reset(uno->avr);
    /* simavr drops a signal that repeats the last one, even across a reset, which would lose the pull-ups. */
    for (int k = 0; k < uno->avr->irq_pool.count; k++) {
        if (uno->avr->irq_pool.irq[k]) uno->avr->irq_pool.irq[k]->flags |= IRQ_FLAG_INIT;
    }
    memset(uno->ram, PAINT, uno->avr->ramend + 1 - RAM_START); /* what stays painted was never used */
    uno->head = uno->tail = 0;
    uno->idle = uno->crashed = false;
}

uno_t *uno_open(uint8_t *program, uint32_t size)
{
    avr_global_logger_set(stay_quiet);
    uno_t *uno = calloc(1, sizeof *uno);
    avr_t *avr = uno->avr = avr_make_mcu_by_name("atmega328p");
    avr_init(avr);
    avr_loadcode(avr, program, size, 0);
    avr->frequency = 16000000;
    avr->vcc = avr->avcc = avr->aref = 5000;
    avr->sleep = on_sleep;
    avr->custom.data = uno;
    for (avr_io_t *io = avr->io_port; io; io = io->next) {
        if (!strcmp(io->kind, "uart")) uno->uart = (avr_uart_t *)io;
        if (!strcmp(io->kind, "eeprom")) uno->eeprom = ((avr_eeprom_t *)io)->eeprom;
    }
    uno->uart->flags = 0;
    uno->ram = avr->data + RAM_START;
    listen_to(uno, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_OUTPUT, on_uart);
    listen_to(uno, AVR_IOCTL_SPI_GETIRQ(0), SPI_IRQ_OUTPUT, on_spi);
    listen_to(uno, AVR_IOCTL_IOPORT_GETIRQ('B'), IOPORT_IRQ_REG_PORT, on_port_b);
    listen_to(uno, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_OUT_TRIGGER, on_conversion);
    uno_power_up(uno);
    return uno;
}

void uno_close(uno_t *uno)
{
    avr_terminate(uno->avr);
    free(uno->avr);
    free(uno);
}

void uno_send(uno_t *uno, const uint8_t *bytes, uint32_t count)
{
    /* simavr gives a byte 11 bit times; 8N1 has 10. The Arduino core runs the UART at double speed. */
    uno->uart->cycles_per_byte = 10 * 8 * (uno->avr->data[UBRR0L] + 1);
    if (count && uno->head == uno->tail) avr_cycle_timer_register(uno->avr, 1, deliver_byte, uno);
    while (count-- && (uint16_t)(uno->tail + 1) != uno->head) uno->queue[uno->tail++] = *bytes++;
    uno->idle = false;
}

void uno_set_pin_d(uno_t *uno, int pin, int level)
{
    avr_raise_irq(avr_io_getirq(uno->avr, AVR_IOCTL_IOPORT_GETIRQ('D'), pin), level);
}

void uno_set_a0(uno_t *uno, uint32_t millivolts)
{
    avr_raise_irq(avr_io_getirq(uno->avr, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_ADC0), millivolts);
}

/* Returns at `until`, or before it when there are events to handle or the sketch has nothing left to do. */
void uno_run(uno_t *uno, uint64_t until, bool stop_when_idle)
{
    avr_t *avr = uno->avr;
    uno->n_events = 0;
    uno->converting = false;
    while (avr->cycle < until && !uno->converting && uno->n_events < MAX_EVENTS - 8 && !(stop_when_idle && uno->idle)) {
        avr->run(avr);
        if ((uno->crashed = avr->state == cpu_Crashed || avr->state == cpu_Done)) break;
    }
    uno->cycle = avr->cycle;
}
