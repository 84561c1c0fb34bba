/* A tanh network in fixed point, as the device: a board needs no other hardware. */
#ifndef WP_NET_H
#define WP_NET_H

#include "wp_core.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The code of an input or an output of 1. */
#define WP_NET_ONE 4096

/* About how long a multiplication and its addition take. It only guides the host's batching. */
#ifdef __AVR__
#define WP_NET_PRODUCT_NS 4000UL
#else
#define WP_NET_PRODUCT_NS 1000UL
#endif

/* Fill in the device's part of wp_board. The layers are 2-3-1 until a host asks for others. */
void wp_net_install(void);

#ifdef __cplusplus
}
#endif
#endif
