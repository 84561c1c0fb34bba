/* The fixed-point network on a BBC micro:bit v1 (nRF51, Cortex-M0), with no vendor library.
 * It shows all that a port of the core needs: bytes in, bytes out and a clock. */
#include "wp_net.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define CLOCK_START_CRYSTAL REGISTER(0x40000000)
#define UART_START_RX REGISTER(0x40002000)
#define UART_START_TX REGISTER(0x40002008)
#define UART_RX_READY REGISTER(0x40002108)
#define UART_TX_READY REGISTER(0x4000211C)
#define UART_INTERRUPTS_ON REGISTER(0x40002304)
#define UART_ENABLE REGISTER(0x40002500)
#define UART_TX_PIN REGISTER(0x4000250C)
#define UART_RX_PIN REGISTER(0x40002514)
#define UART_RXD REGISTER(0x40002518)
#define UART_TXD REGISTER(0x4000251C)
#define UART_BAUD REGISTER(0x40002524)
#define TIMER_START REGISTER(0x40008000)
#define TIMER_DUE REGISTER(0x40008140)
#define TIMER_SHORTCUTS REGISTER(0x40008200)
#define TIMER_INTERRUPTS_ON REGISTER(0x40008304)
#define TIMER_PRESCALER REGISTER(0x40008510)
#define TIMER_COMPARE REGISTER(0x40008540)
#define GPIO_OUT_SET REGISTER(0x50000508)
#define GPIO_PIN_CONFIG(pin) REGISTER(0x50000700 + 4 * (pin))
#define NVIC_ENABLE REGISTER(0xE000E100)
#define NVIC_CLEAR_PENDING REGISTER(0xE000E280)

#ifndef SERIAL_NUMBER_ADDRESS
#define SERIAL_NUMBER_ADDRESS 0x10000060 /* set at the factory */
#endif

enum { TX_PIN = 24, RX_PIN = 25, BAUD_115200 = 0x01D7E000, UART_ON = 4, RX_READY_EVENT = 1 << 2, UART_IRQ = 1 << 2 };
enum { TICK_MS = 50, ONE_MHZ = 4, CLEAR_WHEN_DUE = 1, DUE_EVENT = 1 << 16, TIMER_IRQ = 1 << 8 };

static bool is_sending;

/* Waits for the byte before, not for this one, so that the next probe is computed while it goes. */
static void send_byte(uint8_t byte)
{
    while (is_sending && !UART_TX_READY) {}
    UART_TX_READY = 0;
    UART_TXD = byte;
    is_sending = true;
}

static void serve(void)
{
    __asm__ volatile("cpsid i"); /* a pending interrupt then ends wfi, but runs no handler */
    NVIC_ENABLE = UART_IRQ | TIMER_IRQ;
    for (uint32_t now_ms = 0;;) {
        NVIC_CLEAR_PENDING = UART_IRQ | TIMER_IRQ;
        if (TIMER_DUE) {
            TIMER_DUE = 0;
            wp_tick(now_ms += TICK_MS);
        } else if (UART_RX_READY) {
            UART_RX_READY = 0;
            wp_receive((uint8_t)UART_RXD);
        } else {
            __asm__ volatile("wfi");
        }
    }
}

static void start_timer(void)
{
    TIMER_PRESCALER = ONE_MHZ;
    TIMER_COMPARE = TICK_MS * 1000;
    TIMER_SHORTCUTS = CLEAR_WHEN_DUE;
    TIMER_INTERRUPTS_ON = DUE_EVENT;
    TIMER_START = 1;
}

static void start_uart(void)
{
    CLOCK_START_CRYSTAL = 1;
    GPIO_OUT_SET = 1UL << TX_PIN;
    GPIO_PIN_CONFIG(TX_PIN) = 3; /* output */
    GPIO_PIN_CONFIG(RX_PIN) = 0; /* input */
    UART_TX_PIN = TX_PIN;
    UART_RX_PIN = RX_PIN;
    UART_BAUD = BAUD_115200;
    UART_ENABLE = UART_ON;
    UART_START_TX = UART_START_RX = 1;
    UART_INTERRUPTS_ON = RX_READY_EVENT;
}

extern uint32_t data_image[], data_start[], data_end[], bss_end[], stack_top[];

void reset(void)
{
    uint32_t *word = data_start;
    for (const uint32_t *source = data_image; word < data_end;) *word++ = *source++;
    while (word < bss_end) *word++ = 0;

    start_uart();
    start_timer();
    for (uint8_t byte = 0; byte < sizeof wp_board.id; byte++)
        wp_board.id[byte] = (uint8_t)(REGISTER(SERIAL_NUMBER_ADDRESS + byte / 4 * 4) >> 8 * (byte % 4));
    wp_board.name = "micro:bit";
    wp_board.send_byte = send_byte;
    wp_net_install();
    wp_begin();
    serve();
}

static void halt(void)
{
    for (;;) __asm__ volatile("wfi");
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} VECTORS = {stack_top, reset, halt, halt};
