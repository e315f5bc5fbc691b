ENTRY(start)
SECTIONS
{
	. = 1M;
	.text : { *(.multiboot) *(.text*) *(.rodata*) }
	.data : ALIGN(4K) { *(.data*) }
	.bss : { *(.bss*) *(COMMON) }
	/DISCARD/ : { *(.note*) *(.eh_frame*) *(.comment) }
}
