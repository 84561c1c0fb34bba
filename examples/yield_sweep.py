"""How many bits does a chip need to learn XOR, with a host in the loop and with its own learning circuit?"""

import wp_hw

if __name__ == "__main__":  # the sweep starts worker processes, which import this file
    print(wp_hw.sweep("xor", {"bits": [3, 4, 6], "method": ["auto", "koosh"]}, chips=10))
