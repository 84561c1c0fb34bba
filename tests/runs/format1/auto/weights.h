/* Trained weights, written by wp_hw. */
#ifndef WP_WEIGHTS_H
#define WP_WEIGHTS_H

#include <stdint.h>

#define WP_N_WEIGHTS 13

/* Neurons in each layer, inputs first. Weights run layer by layer, neuron by neuron:
   each neuron's inputs, and then its bias. */
#define WP_N_LAYERS 3

static const uint32_t wp_layers[WP_N_LAYERS] = {
    2, 3, 1,
};

/* weight = origin + code * step */

#define WP_WEIGHT_ORIGIN (0.00000000f)

#define WP_WEIGHT_STEP (0.129032258f)

static const int8_t wp_weight_codes[WP_N_WEIGHTS] = {
    11, -6, -11, -12, -11, 13, 1, 13,
    1, 11, 15, 12, -6,
};

static const float wp_weights[WP_N_WEIGHTS] = {
    1.41935484f, -0.774193548f, -1.41935484f, -1.54838710f, -1.41935484f, 1.67741935f, 0.129032258f, 1.67741935f,
    0.129032258f, 1.41935484f, 1.93548387f, 1.54838710f, -0.774193548f,
};

#endif
