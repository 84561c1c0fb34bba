MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 256K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 16K
}

ENTRY(reset)

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) . = ALIGN(4); } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .data : { data_start = .; *(.data*) . = ALIGN(4); data_end = .; } > RAM AT > FLASH
    .bss : { *(.bss*) *(COMMON) . = ALIGN(4); bss_end = .; } > RAM
    data_image = LOADADDR(.data);
    stack_top = ORIGIN(RAM) + LENGTH(RAM) - 8; /* an emulator leaves the board's ID above it */
}
