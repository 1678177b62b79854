import { IsObject, IsOptional, IsString, MaxLength } from 'class-validator';

/** The content of a package.json. Nothing is assumed of it: its faults are what is reviewed. */
export type Manifest = Record<string, unknown>;

/** What a review needs. Both are optional, because the agent asks for what is missing. */
export class ReleaseDto {
  @IsOptional()
  @IsObject()
  manifest?: Manifest;

  @IsOptional()
  @IsString()
  @MaxLength(1_000_000)
  changelog?: string;
}
